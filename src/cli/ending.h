/* ending.h: lets a command that ran a program end as that program did. */
#pragma once

/* Returns the program's exit status, or dies of its signal. */
int end_like_program(int wait_status);

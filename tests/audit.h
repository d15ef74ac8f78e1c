/* audit.h: how a program asks reprise-failpoints to audit a call that may not stop. It makes
 * getpgid(AUDIT_BEGIN), the call and getpgid(AUDIT_END), and stores nothing in between. */
#pragma once

enum { AUDIT_BEGIN = -1001, AUDIT_END = -1002 };

/* script.h: sets a debugger up for a trace: reprise's commands, and where it finds files. */
#pragma once

#include "gdb/packet.h"
#include "gdb/target.h"

/* These append a file of commands, for gdb and for lldb. They warn of sources that are not the
 * recorded program's. */
void script_write(struct target *target, byte_buffer *script);
void script_write_lldb(struct target *target, int socket_path, byte_buffer *script);

/* What makes gdb a debug adapter besides. The descriptors are gdb's own. */
void script_write_adapter(int socket_path, int output, byte_buffer *script);

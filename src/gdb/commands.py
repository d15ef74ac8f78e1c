"""reprise's commands for gdb. They run in its own Python, and share names with the user's."""
import contextlib
import os
import re
import shutil
import signal
import sys
import time
from typing import Any, Callable

import gdb  # type: ignore


def reprise_exchange(connection: Any, packet: str) -> str:
    """gdb gives None for an empty reply."""
    return bytes(connection.send_packet(packet) or b"").decode(errors="replace")


def reprise_send(packet: str) -> str:
    connection = gdb.selected_inferior().connection
    if not hasattr(connection, "send_packet"):
        raise gdb.GdbError("Not connected to reprise.")
    reply = reprise_exchange(connection, packet)
    if reply.startswith("E"):
        message = re.sub("(?s)}(.)", lambda escape: chr(ord(escape[1]) ^ 0x20), reply)
        raise gdb.GdbError("reprise: " + message.removeprefix("E."))
    return reply


def reprise_text(digits: str) -> str:
    return bytes.fromhex(digits).decode(errors="replace")


def reprise_ask(name: str, argument: str = "", typed: bool = True) -> str:
    thread = gdb.selected_thread()
    answer = reprise_text(reprise_send(
        f"qRRCmd:{name}:{thread.ptid[1] if thread else -1}:{os.fsencode(argument).hex()}"
        + (":typed" if typed else "")))
    if answer.startswith("reprise: "):
        raise gdb.GdbError(answer.rstrip())
    return answer


def reprise_command(name: str, text: str, run: Callable[[str], object],
                    completer: int = gdb.COMPLETE_NONE) -> None:
    def invoke(self: Any, argument: str, from_tty: bool) -> None:
        self.dont_repeat()
        try:
            run(argument.strip())
        except gdb.error as error:
            raise gdb.GdbError(str(error)) from None

    kind = type("Command", (gdb.Command,), {"__doc__": text, "invoke": invoke})
    kind(name, gdb.COMMAND_RUNNING, completer)


def reprise_question(name: str, text: str) -> None:
    reprise_command(name, text, lambda argument: gdb.write(reprise_ask(name, argument)))


def reprise_checkpoint(argument: str) -> None:
    frame = gdb.newest_frame()
    line = frame.find_sal()
    where = frame.name() or hex(frame.pc())
    if line.symtab:
        where += f" ({line.symtab.filename}:{line.line})"
    gdb.write(reprise_ask("checkpoint", argument or where, typed=bool(argument)))


def reprise_number(prefix: str, argument: str) -> int:
    """A checkpoint's label comes before an expression that is spelt the same."""
    try:
        return int(reprise_ask("reprise-find-checkpoint", argument) if prefix == "c"
                   else gdb.parse_and_eval(argument))
    except gdb.GdbError as no_label:
        try:
            return int(gdb.parse_and_eval(argument))
        except gdb.error:
            raise no_label from None


def reprise_jump(name: str, prefix: str, text: str) -> None:
    def run(argument: str) -> None:
        if not argument:
            raise gdb.GdbError(f"Usage: {name} NUMBER")
        number = reprise_number(prefix, argument)
        thread = gdb.selected_thread()
        owner = f":{thread.ptid[1]}" if thread and prefix == "t" else ""
        gdb.execute(f"run {prefix}{number}{owner}")

    reprise_command(name, text, run)


def reprise_demangle(backtrace: str) -> str:
    def demangle(match: "re.Match[str]") -> str:
        try:
            return str(gdb.execute("demangle -l c++ " + match[0], to_string=True)).strip()
        except gdb.error:
            return match[0]

    return re.sub(r"\b_[ZR][\w.]+", demangle, backtrace, flags=re.ASCII)


def reprise_element(kind: Any) -> Any:
    is_array = kind.strip_typedefs().code == gdb.TYPE_CODE_ARRAY
    return kind.strip_typedefs().target() if is_array else gdb.lookup_type("unsigned char")


def reprise_format(kind: Any, offset: int, data: bytes) -> str:
    """Of a huge value the server sends only the elements that were written."""
    try:
        if kind.sizeof <= 1 << 16:
            return str(gdb.Value(data, kind).format_string())
        element = reprise_element(kind)
        count = len(data) // element.sizeof
        value = gdb.Value(data, element if count == 1 else element.array(count - 1))
        return f"[{offset // element.sizeof}] = {value.format_string()}" if count else "<unknown>"
    except (gdb.error, ValueError):
        return "<unreadable>"


def reprise_find_bits(record: Any, name: str) -> range:
    """Those of a bit field, from the start of the record. It is empty for any other member."""
    kind = record.strip_typedefs()
    for field in kind.fields() if kind.code in (gdb.TYPE_CODE_STRUCT, gdb.TYPE_CODE_UNION) else []:
        start = getattr(field, "bitpos", None)
        if start is not None and field.name == name:
            return range(start, start + field.bitsize)
        if start is not None and (field.is_base_class or not field.name):
            if bits := reprise_find_bits(field.type, name):
                return range(start + bits.start, start + bits.stop)
    return range(0)


def reprise_find_bit_field(expression: str) -> range:
    """The addresses of its bits, if it is one. gdb gives only the word that holds them."""
    match = re.fullmatch(r"(?:(.+)(?:\.|->))?\s*(\w+)\s*", expression)
    if not match:
        return range(0)
    try:
        record = gdb.parse_and_eval(match[1] or "this")
        while record.type.strip_typedefs().code in (gdb.TYPE_CODE_PTR, gdb.TYPE_CODE_REF):
            record = record.referenced_value()
        bits = reprise_find_bits(record.type, match[2])
        if not bits or record[match[2]].address != gdb.parse_and_eval(expression).address:
            return range(0)
        return range(8 * int(record.address) + bits.start, 8 * int(record.address) + bits.stop)
    except (gdb.error, TypeError):
        return range(0)


def reprise_widen(kind: Any, bits: range, data: bytes) -> bytes:
    number = int.from_bytes(data, "little") >> bits.start % 8 & (1 << len(bits)) - 1
    if number >> len(bits) - 1 and int(gdb.Value(b"\xff" * kind.sizeof, kind)) < 0:
        number -= 1 << len(bits)
    return number.to_bytes(kind.sizeof, "little", signed=number < 0)


def reprise_show_write(kind: Any, bits: range, fields: list[str]) -> None:
    event, thread, name, shown, details = fields
    offset, _, data = shown.rpartition(":")
    content = reprise_widen(kind, bits, bytes.fromhex(data)) if bits else bytes.fromhex(data)
    value = reprise_format(kind, int(offset or "0", 16), content)
    gdb.write(f'Thread {int(thread, 16)} "{reprise_text(name)}" wrote {value} '
              f"after event {int(event, 16)}\n{reprise_demangle(reprise_text(details))}")


def reprise_read_options(line: str) -> tuple[str, str]:
    """Returns the expression of `writes`, and its options as the end of a packet."""
    options = {"last": "0", "frames": "5", "from": "", "to": ""}
    while match := re.match(r"--?(last|frames|from|to)(?:\s+|=)(\S+)\s*", line):
        options[match[1]], line = match[2], line[match.end():]
        if match[1] == "last" and not re.fullmatch("[1-9][0-9]{0,17}", match[2]):
            line = ""
    if not line or not re.fullmatch("[0-9]{1,18}", options["frames"]):
        raise gdb.GdbError(
            "Usage: writes [-last N] [-from PLACE] [-to PLACE] [-frames N] EXPRESSION")
    return line, (f"{int(options['last']):x},{int(options['frames']):x};"
                  f"{os.fsencode(options['from']).hex()};{os.fsencode(options['to']).hex()}")


def reprise_writes(line: str) -> None:
    expression, options = reprise_read_options(line)
    value = gdb.parse_and_eval(expression)
    if value.type.strip_typedefs().code in (gdb.TYPE_CODE_REF, gdb.TYPE_CODE_RVALUE_REF):
        value = value.referenced_value()
    if value.address is None or value.type.sizeof == 0:
        raise gdb.GdbError(f"'{expression}' is not a place in memory. "
                           "For an address, say what it holds: writes *(int *) ADDRESS")
    address, size = int(value.address), value.type.sizeof
    if bits := reprise_find_bit_field(expression):
        address, size = bits[0] // 8, bits[-1] // 8 - bits[0] // 8 + 1
    reprise_send(f"qreprise.Writes:{address:x},{size:x},"
                 f"{reprise_element(value.type).sizeof:x},{options}")
    count, report_at = 0, time.monotonic() + 2
    try:
        while (reply := reprise_send("qreprise.NextWrite").split(";"))[0] != "end":
            if reply[0] == "write":
                count += 1
                reprise_show_write(value.type, bits, reply[1:])
            elif time.monotonic() >= report_at:
                report_at = time.monotonic() + 5
                gdb.write(f"reprise: searching: at event {int(reply[1], 16)} of "
                          f"{int(reply[2], 16)}; Ctrl-C stops\n", gdb.STDERR)
    except KeyboardInterrupt:
        raise gdb.GdbError(f"Interrupted after {count} writes.") from None
    finally:
        reprise_send("qreprise.EndWrites")
    gdb.write(f"{count} write{'' if count == 1 else 's'} to {expression}.\n"
              + reprise_text(reply[1]))


def reprise_relay(packet: str, show: Callable[[str], str]) -> None:
    reprise_send(packet)
    began = shown = time.monotonic()
    try:
        while (reply := reprise_send("qreprise.NextText").split(";"))[0] != "end":
            if reply[1]:
                gdb.write(show(reprise_text(reply[1])))
                shown = time.monotonic()
            elif time.monotonic() > shown + 3:
                shown = time.monotonic()
                gdb.write(f"reprise: searching for {shown - began:.0f} s; Ctrl-C stops\n",
                          gdb.STDERR)
    except KeyboardInterrupt:
        raise gdb.GdbError("Interrupted.") from None
    finally:
        reprise_send("qreprise.EndText")


def reprise_calls(line: str) -> None:
    reprise_relay(f"qreprise.Calls:{os.fsencode(line).hex()}", str)


def reprise_block(expression: str) -> None:
    if not expression:
        raise gdb.GdbError("Usage: block ADDRESS")
    value = gdb.parse_and_eval(expression)
    if value.type.strip_typedefs().code in (gdb.TYPE_CODE_REF, gdb.TYPE_CODE_RVALUE_REF):
        value = value.referenced_value()
    if value.type.strip_typedefs().code not in (gdb.TYPE_CODE_PTR, gdb.TYPE_CODE_INT):
        value = value.address
    if value is None:
        raise gdb.GdbError(f"'{expression}' is neither an address nor a place in memory.")
    reprise_relay(f"qreprise.Block:{int(value) % (1 << 64):x}", reprise_demangle)


def reprise_probe(expression: str, kind: Any) -> None:
    """gdb does not tell where a value in a register is. It shows the server by trying to change
    it, to two values that differ in every bit."""
    name = re.match(r"[\s(]*\$(\w*)", expression)
    if name and gdb.convenience_variable(name[1]) is not None:
        raise gdb.GdbError(f"'{expression}' is gdb's own, and not the program's.")
    reprise_send("qreprise.Probe:1")
    try:
        for byte in (b"\x5a", b"\xa5"):
            gdb.set_convenience_variable("_reprise_probe", gdb.Value(byte * kind.sizeof, kind))
            with contextlib.suppress(gdb.error), gdb.with_parameter("may-call-functions", False):
                gdb.parse_and_eval(f"({expression}) = $_reprise_probe")
    finally:
        gdb.set_convenience_variable("_reprise_probe", None)
        reprise_send("qreprise.Probe:0")


def reprise_await_origin(packet: str) -> str:
    """Ctrl-C is held back, since the server must hear of it in its turn."""
    report_at = time.monotonic() + 2
    signal.pthread_sigmask(signal.SIG_BLOCK, [signal.SIGINT])
    try:
        while (reply := reprise_send(packet).split(";"))[0] == "busy":
            is_stopped = signal.sigtimedwait([signal.SIGINT], 0)
            packet = "qreprise.EndOrigin" if is_stopped else "qreprise.MoreOrigin"
            if time.monotonic() >= report_at:
                report_at = time.monotonic() + 5
                gdb.write(f"reprise: {reprise_text(reply[1])}; Ctrl-C stops\n", gdb.STDERR)
    finally:
        signal.pthread_sigmask(signal.SIG_UNBLOCK, [signal.SIGINT])
    return reprise_text(reply[1])


def reprise_evaluate(expression: str) -> Any:
    """An element of a `void *`, such as write's buffer, is a byte."""
    try:
        return gdb.parse_and_eval(expression)
    except gdb.error as error:
        element = re.fullmatch(r"(.+)(\[[^][]+\])", expression)
        if not element or "generic pointer" not in str(error):
            raise
        return gdb.parse_and_eval(f"((char *) ({element[1]})){element[2]}")


def reprise_origin(expression: str) -> None:
    if not expression:
        raise gdb.GdbError("Usage: origin EXPRESSION")
    value = reprise_evaluate(expression)
    if value.type.strip_typedefs().code in (gdb.TYPE_CODE_REF, gdb.TYPE_CODE_RVALUE_REF):
        value = value.referenced_value()
    where = "" if value.address is None else f",{int(value.address):x},{value.type.sizeof:x}"
    if not where and value.is_optimized_out:
        raise gdb.GdbError(f"'{expression}' is optimised out here. Go back to where it is in use.")
    shown = value.format_string(max_elements=16) if value.type.sizeof <= 1 << 16 else "..."
    if not where:
        reprise_probe(expression, value.type)
    thread = gdb.selected_thread()
    chain = reprise_await_origin(f"qreprise.Origin:{thread.ptid[1] if thread else 0:x}{where}")
    shown = " ".join(shown.splitlines())
    gdb.write(f"{expression} = {shown[:100]}{'...' if shown[100:] else ''}\n"
              + reprise_demangle(chain))


def reprise_hook(name: str, statement: str) -> None:
    gdb.execute(f"define {name}\npython {statement}\nend")


def reprise_notify(packet: str) -> None:
    thread = gdb.selected_thread()
    if thread and thread.is_stopped() and hasattr(thread.inferior.connection, "send_packet"):
        thread.inferior.connection.send_packet(packet)


def reprise_end_command(*_: object) -> None:
    reprise_notify("qRRCmd:reprise-end-command:-1")


def reprise_follow_commands() -> None:
    """No packet says where a command ends, and with it the copy in which it called a function."""
    for name in ("print", "call", "output", "printf", "x", "set"):
        reprise_hook(f"hookpost-{name}", "reprise_end_command()")
    reprise_hook("set hookpost-variable", "reprise_end_command()")
    gdb.events.before_prompt.connect(reprise_end_command)
    gdb.events.stop.connect(reprise_end_command)
    reprise_hook("hook-continue", "reprise_notify('qreprise.Continue')")
    if '"hook-next"' not in gdb.execute("show user", to_string=True):  # The user's own stays.
        reprise_hook("hook-next", "reprise_notify('qreprise.Next:')")


def reprise_begin_run() -> None:
    """Ctrl-C would leave gdb with no process. reprise gets it too, and stops where it is."""
    signal.pthread_sigmask(signal.SIG_BLOCK, [signal.SIGINT])


def reprise_end_run() -> None:
    if signal.SIGINT in signal.pthread_sigmask(signal.SIG_BLOCK, []):
        signal.sigtimedwait([signal.SIGINT], 0)
        signal.pthread_sigmask(signal.SIG_UNBLOCK, [signal.SIGINT])
        gdb.execute("set args")  # The next `run` must not repeat the number.


def reprise_count_inlined(block: Any) -> int:
    return (bool(block.function) + reprise_count_inlined(block.superblock)) if block else -1


def reprise_enter_inlined() -> None:
    """At the start of an inlined function gdb shows its caller, and a step runs nothing."""
    if not gdb.selected_thread() or not (wanted := int(reprise_ask("reprise-inlined"))):
        return
    pc = gdb.newest_frame().pc()
    wanted = min(wanted, reprise_count_inlined(gdb.block_for_pc(pc)))
    shown = reprise_count_inlined(gdb.newest_frame().block()) if wanted > 0 else 0
    for _ in range(wanted - shown):
        gdb.execute("step")


class RepriseLocalObjfile:
    """Scripts find their modules by way of their library's path."""

    def __init__(self, objfile: Any, filename: str) -> None:
        self.objfile, self.filename = objfile, filename

    def __getattr__(self, name: str) -> Any:
        return getattr(self.objfile, name)


def reprise_own_go_scripts() -> list[str]:
    go = shutil.which("go")
    roots = [os.environ.get("GOROOT"), go and os.path.realpath(go) + "/../.."]
    scripts = [os.path.realpath(f"{root}/src/runtime/runtime-gdb.py") for root in roots if root]
    return [script for script in scripts
            if os.path.isfile(script) and not re.search(r"[][:*?$\n]", script)]


def reprise_find_go_script(objfile: Any) -> str:
    """That of the Go which built the program if gdb may load it, or else the user's own."""
    version = objfile.lookup_global_symbol("runtime.buildVersion")
    if not version:
        return ""
    source = (objfile.lookup_global_symbol("runtime.main") or version).symtab.filename
    script: str = os.path.realpath(os.path.dirname(source) + "/runtime-gdb.py")
    allowed = [os.path.realpath(path) for path in gdb.parameter("auto-load safe-path").split(":")
               if path.startswith("/")]
    is_allowed = any(os.path.commonpath([script, path]) == path for path in allowed)
    if is_allowed and os.path.isfile(script):
        return script
    return next(iter(reprise_own_go_scripts()), "")


def reprise_load_scripts(event: Any) -> None:
    """gdb loads no scripts for a file that it has fetched, so find the system's, and Go's."""
    objfile = event.new_objfile
    if (objfile.owner or not objfile.username.startswith("target:")
            or not gdb.parameter("auto-load python-scripts")):
        return
    path = os.path.realpath(objfile.username.removeprefix("target:"))
    script = os.path.join(gdb.parameter("data-directory"), "auto-load") + path + "-gdb.py"
    if not os.path.isfile(script) and not (script := reprise_find_go_script(objfile)):
        return
    current, gdb.current_objfile = gdb.current_objfile, lambda: RepriseLocalObjfile(objfile, path)
    try:
        with open(script, "rb") as source:
            exec(source.read(), {**vars(sys.modules["__main__"]), "__file__": script})
    finally:
        gdb.current_objfile = current


def reprise_allow_goroutines(_: object) -> None:
    """Go's `goroutine N COMMAND` puts that goroutine's registers in place of the thread's. It may
    do so in a copy, as a call does, which begins with a read of the signal."""
    if gdb.execute("complete goroutine", to_string=True).split()[:1] == ["goroutine"]:
        gdb.events.new_objfile.disconnect(reprise_allow_goroutines)
        reprise_hook("hook-goroutine", "reprise_notify('qXfer:siginfo:read::0,fff')")
        reprise_hook("hookpost-goroutine", "reprise_end_command()")


def reprise_quote(name: str) -> str:
    return re.sub(r"[^\w/]", r"\\\g<0>", name, flags=re.ASCII)


def reprise_follow_guest() -> None:
    """Gives gdb the symbols of a program that was started as `ld.so PROGRAM`, while that runs."""
    loaded = [""]

    def update(*_: object) -> None:
        connection = gdb.selected_inferior().connection
        if not gdb.selected_thread() or not hasattr(connection, "send_packet"):
            return
        reply = reprise_exchange(connection, "qreprise.Guest")
        if reply == loaded[0] or reply.startswith("E"):
            return
        before, loaded[0] = loaded[0], reply
        for change, command in ((before, "remove-symbol-file {}"),
                                (reply, "add-symbol-file {} -o {}")):
            if change:
                bias, name = change.split(";")
                gdb.execute(command.format(reprise_quote(reprise_text(name)), "0x" + bias),
                            to_string=True)

    gdb.events.new_objfile.connect(update)


def reprise_check_xml(executable: str) -> None:
    """Without XML gdb cannot be told which libraries have changed on disk, so it fetches them all.
    An executable that has not stays local, for the scripts that go with it."""
    if "--without-expat" not in gdb.execute("show configuration", to_string=True):
        return
    gdb.execute("set sysroot target:")
    reprise_follow_guest()
    if executable.startswith("/") and not gdb.current_progspace().filename:
        gdb.execute("set exec-file-mismatch off")
        gdb.execute("file " + reprise_quote(executable))


def reprise_plain_name(folder: str) -> str:
    """gdb's lists of folders cannot hold every name."""
    if re.fullmatch(r"[\w/.,+@=-]+", folder, re.ASCII):
        return folder
    return f"/proc/{os.getpid()}/fd/{os.open(folder, os.O_PATH)}"


def reprise_use_packed_files(trace: str, directory: str) -> None:
    trace = reprise_plain_name(trace)
    gdb.set_parameter("debug-file-directory",
                      f"{trace}/debug:{gdb.parameter('debug-file-directory')}")
    if os.path.isdir(f"{trace}/sources"):
        gdb.execute(f"set substitute-path / {trace}/sources/")
    if os.path.isdir(f"{trace}/sources/{directory}"):
        gdb.execute("directory " + reprise_plain_name(f"{trace}/sources/{directory}"))


def reprise_set_up() -> None:
    reprise_question("when", "Print the last event that is done, and the exact place for 'run'.")
    reprise_question("when-ticks", "Print the selected thread's count of ticks.")
    reprise_question("when-tid", "Print the selected thread's id in the recording.")
    reprise_question("elapsed-time", "Print the seconds from the recording's start to here.")
    reprise_question("info checkpoints", "List the checkpoints that were made by hand.")
    reprise_question("delete checkpoint",
                     "Remove a checkpoint.\nUsage: delete checkpoint NUMBER|LABEL")
    reprise_command("checkpoint", "Remember this moment, for 'restart'.\n"
                    "Usage: checkpoint [LABEL]\n"
                    "One with a label is kept in the trace, for later sessions.",
                    reprise_checkpoint)
    reprise_command("origin", "Follow a value back through its copies, to where it came from.\n"
                    "Usage: origin EXPRESSION\nIt may be in memory or in a register.",
                    reprise_origin, gdb.COMPLETE_EXPRESSION)
    reprise_jump("restart", "c", "Go to a checkpoint.\nUsage: restart NUMBER|LABEL")
    reprise_jump("seek-ticks", "t",
                 "Go to where the selected thread has this many ticks.\nUsage: seek-ticks NUMBER")
    reprise_command("writes", "List every write to a place, over the whole run of the program.\n"
                    "Usage: writes [-last N] [-from PLACE] [-to PLACE] [-frames N] EXPRESSION\n"
                    "Each has its value, thread, place and 5 frames, or all for '-frames 0'.\n"
                    "A PLACE is as for 'run', or 'here'.",
                    reprise_writes, gdb.COMPLETE_EXPRESSION)
    reprise_command("calls", "List every call of a function, with place, arguments and result.\n"
                    "Usage: calls [-from PLACE] [-to PLACE] [-json] FUNCTION\n"
                    "FUNCTION may be a pattern, such as json_*. A PLACE is as for 'run', or "
                    "'here'.", reprise_calls, gdb.COMPLETE_SYMBOL)
    reprise_command("block", "Say who allocated and who freed the memory at an address.\n"
                    "Usage: block ADDRESS", reprise_block, gdb.COMPLETE_EXPRESSION)
    reprise_follow_commands()
    reprise_hook("hook-run", "reprise_begin_run()")
    reprise_hook("hookpost-run", "reprise_end_run(); reprise_enter_inlined()")
    gdb.events.before_prompt.connect(reprise_end_run)
    gdb.events.new_objfile.connect(reprise_load_scripts)
    gdb.events.new_objfile.connect(reprise_allow_goroutines)
    for script in reprise_own_go_scripts():  # A trace could name any, so gdb allows none.
        gdb.execute("add-auto-load-safe-path " + script)
    gdb.execute("set unwindonsignal on", to_string=True)  # gdb 15 warns that it has a new name.


reprise_set_up()

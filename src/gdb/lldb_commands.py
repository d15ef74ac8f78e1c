"""reprise's commands for lldb. They run in its own Python."""
import os
import re
from typing import Any, Callable

import lldb  # type: ignore


class RepriseError(Exception):
    pass


def reprise_run(debugger: Any, command: str) -> str:
    result = lldb.SBCommandReturnObject()
    debugger.GetCommandInterpreter().HandleCommand(command, result)
    if not result.Succeeded():
        raise RepriseError((result.GetError() or "").removeprefix("error: ").strip())
    return result.GetOutput() or ""


def reprise_send(debugger: Any, packet: str) -> str:
    reply = reprise_run(debugger, f"process plugin packet send '{packet}'")
    reply = reply.partition("response: ")[2].strip()
    if reply.startswith("E"):
        message = re.sub("(?s)}(.)", lambda escape: chr(ord(escape[1]) ^ 0x20), reply)
        raise RepriseError(message.removeprefix("E."))
    return reply


def reprise_text(digits: str) -> str:
    return bytes.fromhex(digits).decode(errors="replace")


def reprise_thread(debugger: Any) -> Any:
    return debugger.GetSelectedTarget().GetProcess().GetSelectedThread()


def reprise_ask(debugger: Any, name: str, argument: str = "", typed: bool = True) -> str:
    answer = reprise_text(reprise_send(
        debugger, f"qRRCmd:{name}:{reprise_thread(debugger).GetThreadID()}:"
        + os.fsencode(argument).hex() + (":typed" if typed else "")))
    if answer.startswith("reprise: "):
        raise RepriseError(answer.removeprefix("reprise: ").rstrip())
    return answer


def reprise_go(debugger: Any, place: str) -> str:
    """lldb looks at the process anew only after it has run, so this ends in a run of no length."""
    reprise_send(debugger, f"qreprise.Go:{os.fsencode(place).hex()}")
    return reprise_run(debugger, "process continue")


def reprise_checkpoint(debugger: Any, label: str) -> str:
    frame = reprise_thread(debugger).GetFrameAtIndex(0)
    line = frame.GetLineEntry()
    where = frame.GetFunctionName() or hex(frame.GetPC())
    if line.IsValid():
        where += f" ({line.GetFileSpec().GetFilename()}:{line.GetLine()})"
    return reprise_ask(debugger, "checkpoint", label or where, typed=bool(label))


def reprise_restart(debugger: Any, name: str) -> str:
    return reprise_go(debugger, f"c{int(reprise_ask(debugger, 'reprise-find-checkpoint', name))}")


def reprise_seek_ticks(debugger: Any, ticks: str) -> str:
    if not re.fullmatch("[0-9]+", ticks):
        raise RepriseError("Usage: seek-ticks NUMBER")
    return reprise_go(debugger, f"t{ticks}:{reprise_thread(debugger).GetThreadID()}")


def reprise_show_write(target: Any, kind: Any, fields: list[str]) -> str:
    event, thread, name, digits, details = fields
    digits = digits.rpartition(":")[2]
    data = lldb.SBData()
    data.SetData(lldb.SBError(), bytes.fromhex(digits), lldb.eByteOrderLittle, 8)
    value = target.CreateValueFromData("value", data, kind)
    shown = (bytes.fromhex(digits).hex(" ") if kind.GetByteSize() > 1 << 16
             else value.GetValue() or str(value).partition(" = ")[2] or "<unreadable>")
    return (f'Thread {int(thread, 16)} "{reprise_text(name)}" wrote {shown} '
            f"after event {int(event, 16)}\n{reprise_text(details)}")


def reprise_read_options(line: str) -> tuple[str, str]:
    """Returns the expression of `writes`, and its options as the end of a packet."""
    options = {"last": "0", "frames": "5", "from": "", "to": ""}
    while match := re.match(r"--?(last|frames|from|to)(?:\s+|=)(\S+)\s*", line):
        options[match[1]], line = match[2], line[match.end():]
        if match[1] == "last" and not re.fullmatch("[1-9][0-9]{0,17}", match[2]):
            line = ""
    if not line or not re.fullmatch("[0-9]{1,18}", options["frames"]):
        raise RepriseError(
            "Usage: writes [-last N] [-from PLACE] [-to PLACE] [-frames N] EXPRESSION")
    return line, (f"{int(options['last']):x},{int(options['frames']):x};"
                  f"{os.fsencode(options['from']).hex()};{os.fsencode(options['to']).hex()}")


def reprise_locate(debugger: Any, command: str, expression: str) -> tuple[int, Any]:
    """Returns its address and type."""
    pointer = reprise_thread(debugger).GetSelectedFrame().EvaluateExpression(f"&({expression})")
    kind = pointer.GetType().GetPointeeType()
    if pointer.GetError().Fail() or kind.GetByteSize() == 0:
        raise RepriseError(f"'{expression}' is not a place in memory. "
                           f"For an address, say what it holds: {command} *(int *) ADDRESS")
    return pointer.GetValueAsUnsigned(), kind


def reprise_writes(debugger: Any, line: str) -> str:
    expression, options = reprise_read_options(line)
    address, kind = reprise_locate(debugger, "writes", expression)
    reprise_send(debugger, f"qreprise.Writes:{address:x},{kind.GetByteSize():x},1,{options}")
    writes: list[list[str]] = []
    try:
        while (reply := reprise_send(debugger, "qreprise.NextWrite").split(";"))[0] != "end":
            if reply[0] == "write":
                writes.append(reply[1:])
            if getattr(debugger, "InterruptRequested", bool)():
                raise RepriseError(f"Interrupted after {len(writes)} writes.")
    finally:
        reprise_send(debugger, "qreprise.EndWrites")
    shown = [reprise_show_write(debugger.GetSelectedTarget(), kind, write) for write in writes]
    total = f"{len(writes)} write{'' if len(writes) == 1 else 's'} to {expression}.\n"
    return "".join(shown) + total + reprise_text(reply[1])


def reprise_relay(debugger: Any, packet: str) -> str:
    reprise_send(debugger, packet)
    texts: list[str] = []
    try:
        while (reply := reprise_send(debugger, "qreprise.NextText").split(";"))[0] != "end":
            texts.append(reprise_text(reply[1]))
            if getattr(debugger, "InterruptRequested", bool)():
                raise RepriseError("Interrupted.")
    finally:
        reprise_send(debugger, "qreprise.EndText")
    return "".join(texts)


def reprise_calls(debugger: Any, line: str) -> str:
    return reprise_relay(debugger, f"qreprise.Calls:{os.fsencode(line).hex()}")


def reprise_block(debugger: Any, expression: str) -> str:
    frame = reprise_thread(debugger).GetSelectedFrame()
    address = frame.EvaluateExpression(f"(unsigned long) ({expression})")
    if address.GetError().Fail():
        raise RepriseError("Usage: block ADDRESS")
    return reprise_relay(debugger, f"qreprise.Block:{address.GetValueAsUnsigned():x}")


def reprise_origin(debugger: Any, expression: str) -> str:
    """One in a register is found as in commands.py."""
    if not expression:
        raise RepriseError("Usage: origin EXPRESSION")
    thread = reprise_thread(debugger)
    frame = thread.GetSelectedFrame()
    value = (frame.FindRegister(expression[1:]) if re.fullmatch(r"\$\w+", expression)
             else frame.GetValueForVariablePath(expression))
    packet = f"qreprise.Origin:{thread.GetThreadID():x}"
    if value.IsValid() and value.GetLoadAddress() == lldb.LLDB_INVALID_ADDRESS:
        reprise_send(debugger, "qreprise.Probe:1")
        for byte in (b"\x5a", b"\xa5"):
            data = lldb.SBData()
            data.SetData(lldb.SBError(), byte * value.GetByteSize(), lldb.eByteOrderLittle, 8)
            value.SetData(data, lldb.SBError())
        reprise_send(debugger, "qreprise.Probe:0")
    else:
        address, kind = reprise_locate(debugger, "origin", expression)
        packet += f",{address:x},{kind.GetByteSize():x}"
    while (reply := reprise_send(debugger, packet).split(";"))[0] == "busy":
        is_stopped = getattr(debugger, "InterruptRequested", bool)()
        packet = "qreprise.EndOrigin" if is_stopped else "qreprise.MoreOrigin"
    return reprise_text(reply[1])


def reprise_command(name: str, text: str, run: Callable[[Any, str], str]) -> None:
    def invoke(debugger: Any, argument: str, result: Any, _: object) -> None:
        was_asynchronous = debugger.GetAsync()
        debugger.SetAsync(False)
        try:
            result.AppendMessage(run(debugger, argument.strip()).rstrip())
        except RepriseError as error:
            result.SetError(str(error))
        finally:
            debugger.SetAsync(was_asynchronous)

    function = "reprise_invoke_" + name.replace("-", "_")
    globals()[function] = invoke
    reprise_run(lldb.debugger, f'command script add -f {function} -h "{text}" {name}')


def reprise_question(name: str, text: str, asked: str = "") -> None:
    reprise_command(name, text,
                    lambda debugger, argument: reprise_ask(debugger, asked or name, argument))


def reprise_use_packed_files(trace: str, directory: str) -> None:
    """lldb's settings cannot hold every name."""
    trace = f"/proc/{os.getpid()}/fd/{os.open(trace, os.O_PATH)}"
    reprise_run(lldb.debugger, f"settings append target.debug-file-search-paths {trace}/debug")
    if os.path.isdir(f"{trace}/sources"):
        reprise_run(lldb.debugger, f"settings append target.source-map / {trace}/sources")
    if os.path.isdir(f"{trace}/sources/{directory}"):
        folder = os.open(f"{trace}/sources/{directory}", os.O_PATH)
        reprise_run(lldb.debugger,
                    f"settings append target.source-map . /proc/{os.getpid()}/fd/{folder}")


def reprise_keep_signals(target: Any) -> None:
    """lldb will not run backwards with a signal to deliver, and the recording delivers them anyway.
    One that it never hears of stays as it is, so that the server can pass over it."""
    signals = target.GetProcess().GetUnixSignals()
    for number in map(signals.GetSignalAtIndex, range(signals.GetNumSignals())):
        if signals.GetShouldStop(number) or signals.GetShouldNotify(number):
            signals.SetShouldSuppress(number, True)


class RepriseExecHook:
    """At an exec lldb drops its modules, and cannot ask for the new program. It finds the rest
    again if it connects anew with that one, and the replay stays where it is."""
    socket = ""

    def __init__(self, target: Any, extra_args: Any, internal_dict: Any) -> None:
        self.target = target

    def handle_stop(self, context: Any, stream: Any) -> bool:
        if context.GetThread().GetStopReason() == lldb.eStopReasonExec:
            debugger = self.target.GetDebugger()
            program = reprise_send(debugger, "qXfer:exec-file:read::0,ffff")[1:]
            program = re.sub("}(.)", lambda escape: chr(ord(escape[1]) ^ 0x20), program)
            self.target.GetProcess().Detach()
            self.target.AddModule(program, None, None)
            reprise_run(debugger, f"process connect -p gdb-remote unix-connect://{self.socket}")
            reprise_keep_signals(self.target)
            print(f"reprise: the process now runs {program}", flush=True)
        return True


def reprise_follow(socket: str) -> None:
    RepriseExecHook.socket = socket
    reprise_keep_signals(lldb.debugger.GetSelectedTarget())
    reprise_run(lldb.debugger, "target stop-hook add -P RepriseExecHook")


def reprise_set_up() -> None:
    reprise_question("when", "Print the last event that is done, and the exact place for 'goto'.")
    reprise_question("when-ticks", "Print the selected thread's count of ticks.")
    reprise_question("when-tid", "Print the selected thread's id in the recording.")
    reprise_question("elapsed-time", "Print the seconds from the recording's start to here.")
    reprise_question("checkpoints", "List the checkpoints that were made by hand.",
                     "info checkpoints")
    reprise_question("delete-checkpoint", "Remove the checkpoint with this number or label.",
                     "delete checkpoint")
    reprise_command("checkpoint", "Remember this moment, for 'restart'. One with a label is kept "
                    "in the trace, for later sessions.", reprise_checkpoint)
    reprise_command("restart", "Go to the checkpoint with this number or label.", reprise_restart)
    reprise_command("goto", "Go to an event, a time or an exact place, or to the start.",
                    reprise_go)
    reprise_command("origin", "Follow a value back through its copies, to where it came from.",
                    reprise_origin)
    reprise_command("seek-ticks", "Go to where the selected thread has this many ticks.",
                    reprise_seek_ticks)
    reprise_command("writes", "List every write to a place, over the whole run of the program.",
                    reprise_writes)
    reprise_command("calls", "List every call of a function, with place, arguments and result.",
                    reprise_calls)
    reprise_command("block", "Say who allocated and who freed the memory at an address.",
                    reprise_block)


reprise_set_up()

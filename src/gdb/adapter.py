"""Makes gdb's debug adapter one for a recording: it connects whether the editor launches or
attaches, and adds the requests for going backwards and for data breakpoints."""
import codecs
import importlib
import json
import os
from typing import Any, Optional

import gdb  # type: ignore

# The package's own `server` is an object by now.
dap_events, dap_frames, dap_server, dap_startup, dap_state, dap_varref = (
    importlib.import_module("gdb.dap." + name)
    for name in ("events", "frames", "server", "startup", "state", "varref"))


class RepriseAdapter:
    def __init__(self, socket: str, output: int) -> None:
        self.socket, self.output = socket, output
        self.awaited = {"start", "configuration"}
        self.watchpoints: list[Any] = []
        self.serve("launch", lambda **_: self.arrive("start"))
        self.serve("attach", lambda **_: self.arrive("start"))
        self.serve("configurationDone", lambda **_: self.arrive("configuration"))
        self.serve("stepBack", self.step_back)
        self.serve("reverseContinue", self.reverse_continue)
        self.serve("dataBreakpointInfo", self.describe_data)
        self.serve("setDataBreakpoints", self.watch_data)
        # gdb's own kills the process first, which fails if `terminate` has done that.
        self.serve("disconnect", lambda **_: dap_server._server.shutdown(), on_dap_thread=True,
                   expect_stopped=False)
        self.calls = 0
        gdb.events.inferior_call.disconnect(dap_events._on_inferior_call)
        gdb.events.inferior_call.connect(self.follow_call)
        gdb.events.exited.disconnect(dap_events._on_exit)
        gdb.events.exited.connect(self.follow_exit)
        dap_server._capabilities.update(supportsStepBack=True, supportsDataBreakpoints=True)

    @staticmethod
    def serve(name: str, answer: Any, **manner: bool) -> None:
        dap_server._commands.pop(name, None)
        dap_server.request(name, **manner)(lambda **arguments: answer(**arguments))

    def follow_call(self, event: Any) -> None:
        """A string argument takes a call within the call, and gdb would then never say that the
        program has stopped."""
        begins = isinstance(event, gdb.InferiorCallPreEvent)
        self.calls += 1 if begins else -1
        if self.calls == int(begins):
            dap_events._on_inferior_call(event)

    @staticmethod
    def follow_exit(event: Any) -> None:
        """For `run` and `restart` gdb kills the process, and has it back at once. An editor that
        heard of that would end the session."""
        gdb.post_event(lambda: gdb.selected_inferior().pid or dap_events._on_exit(event))

    def arrive(self, step: str) -> None:
        """The editor hears of the first stop only once it is ready for one."""
        if self.awaited == {step}:
            gdb.post_event(self.connect)
        self.awaited.discard(step)

    def connect(self) -> None:
        dap_startup.start_thread("program's output", self.forward_output)
        dap_startup.exec_and_log("target extended-remote " + self.socket)

    def forward_output(self) -> None:
        decoder = codecs.getincrementaldecoder("utf-8")("replace")
        while data := os.read(self.output, 1 << 16):
            dap_server.send_event("output", {"category": "stdout", "output": decoder.decode(data)})

    @staticmethod
    def go_back(thread: int, command: str) -> None:
        """The answer goes out first, and the editor can pause the run."""
        dap_state.set_thread(thread)
        dap_startup.exec_and_log("set scheduler-locking off")
        gdb.post_event(lambda: dap_startup.exec_and_log(command + " &"))

    def step_back(self, threadId: int, granularity: str = "statement", **_: object) -> None:
        self.go_back(threadId, "reverse-nexti" if granularity == "instruction" else "reverse-next")

    def reverse_continue(self, threadId: int, **_: object) -> None:
        self.go_back(threadId, "reverse-continue")

    @staticmethod
    def describe_data(name: str, variablesReference: int = 0, frameId: Optional[int] = None,
                      **_: object) -> dict[str, object]:
        try:
            if variablesReference:
                child = dap_varref.find_variable(variablesReference).find_child_by_name(name)
                value = child._value if hasattr(child, "_value") else child.value  # Before gdb 17.
            else:
                if frameId is not None:
                    dap_frames.select_frame(frameId)
                value = gdb.parse_and_eval(name)
            if value.type.strip_typedefs().code in (gdb.TYPE_CODE_REF, gdb.TYPE_CODE_RVALUE_REF):
                value = value.referenced_value()
        except gdb.error as error:
            return {"dataId": None, "description": str(error)}
        if value.address is None or value.type.sizeof == 0:
            return {"dataId": None, "description": f"{name} is not a place in memory"}
        return {"dataId": json.dumps([int(value.address), value.type.sizeof]), "description": name,
                "accessTypes": ["write", "read", "readWrite"]}

    def watch(self, dataId: str, accessType: str = "write", condition: str = "",
              **_: object) -> dict[str, object]:
        address, size = map(int, json.loads(dataId))
        kind = {"write": gdb.WP_WRITE, "read": gdb.WP_READ, "readWrite": gdb.WP_ACCESS}[accessType]
        language = gdb.parameter("language")
        gdb.set_parameter("language", "c")
        try:
            point = gdb.Breakpoint(f"*(unsigned char (*)[{size}]) {address:#x}",
                                   gdb.BP_WATCHPOINT, kind)
        except gdb.error as error:
            return {"verified": False, "message": str(error)}
        finally:
            gdb.set_parameter("language", language)
        try:
            point.condition = condition or None
        except gdb.error as error:
            point.delete()
            return {"verified": False, "message": str(error)}
        self.watchpoints.append(point)
        return {"verified": True, "id": point.number}

    def watch_data(self, breakpoints: list[dict[str, Any]], **_: object) -> dict[str, object]:
        while self.watchpoints:
            if (point := self.watchpoints.pop()).is_valid():
                point.delete()
        return {"breakpoints": [self.watch(**wanted) for wanted in breakpoints]}

"""Usage: editor.py COMMAND...
Walks from the crash of fixtures/corruption.c to its cause, as an editor would."""
import json
import os
import subprocess
import sys
from typing import Any


class Editor:
    def __init__(self, command: list[str]) -> None:
        self.adapter = subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE)
        self.sent = 0
        self.unread: list[Any] = []
        self.output = ""

    def send(self, command: str, **arguments: object) -> int:
        assert self.adapter.stdin
        self.sent += 1
        body = json.dumps({"seq": self.sent, "type": "request", "command": command,
                           "arguments": arguments}).encode()
        self.adapter.stdin.write(b"Content-Length: %d\r\n\r\n%s" % (len(body), body))
        self.adapter.stdin.flush()
        return self.sent

    def read(self) -> None:
        assert self.adapter.stdout
        header = self.adapter.stdout.readline()
        assert header.startswith(b"Content-Length: "), header
        self.adapter.stdout.readline()
        message = json.loads(self.adapter.stdout.read(int(header.split()[1])))
        print(json.dumps(message)[:300], flush=True)
        if message.get("event") == "output":
            self.output += message["body"]["output"]
        self.unread.append(message)

    def take(self, key: str, value: object) -> Any:
        while not (found := [message for message in self.unread if message.get(key) == value]):
            self.read()
        self.unread.remove(found[0])
        assert found[0].get("success", True), found[0]
        return found[0].get("body")

    def ask(self, command: str, **arguments: object) -> Any:
        return self.take("request_seq", self.send(command, **arguments))

    def stop(self) -> tuple[Any, Any]:
        """The event, and the innermost frame."""
        event = self.take("event", "stopped")
        return event, self.ask("stackTrace", threadId=event["threadId"], levels=1)["stackFrames"][0]

    def move(self, command: str, event: Any, **arguments: object) -> tuple[Any, Any]:
        self.ask(command, threadId=event["threadId"], **arguments)
        return self.stop()

    def evaluate(self, expression: str, frame: Any, context: str = "watch") -> Any:
        return self.ask("evaluate", expression=expression, frameId=frame["id"], context=context)


def walk(editor: Editor) -> None:
    offers = editor.ask("initialize", adapterID="reprise", linesStartAt1=True, columnsStartAt1=True)
    assert offers["supportsStepBack"] and offers["supportsDataBreakpoints"]
    editor.take("event", "initialized")
    launch = editor.send("launch")
    source = {"path": os.path.abspath("corruption.c")}
    editor.ask("setBreakpoints", source=source, breakpoints=[{"line": 30}])
    editor.ask("configurationDone")
    editor.take("request_seq", launch)
    event, frame = editor.stop()
    assert (frame["name"], frame["line"]) == ("audit", 25), frame

    account = editor.evaluate("*of", frame)["variablesReference"]
    editor.ask("variables", variablesReference=account)
    assert editor.ask("dataBreakpointInfo", name="1 + 1", frameId=frame["id"])["dataId"] is None
    data = editor.ask("dataBreakpointInfo", variablesReference=account, name="balance")["dataId"]
    points = editor.ask("setDataBreakpoints", breakpoints=[{"dataId": data}])["breakpoints"]
    assert points[0]["verified"], points
    event, frame = editor.move("reverseContinue", event)
    assert event["reason"] == "data breakpoint", event
    assert (frame["name"], frame["line"]) == ("set_name", 16), frame
    assert editor.evaluate("i", frame)["result"] == "11"
    assert "Completed event" in editor.evaluate("when", frame, "repl")["result"]
    assert editor.evaluate('(int) strlen("four")', frame)["result"] == "4"
    event, frame = editor.stop()

    editor.ask("setDataBreakpoints", breakpoints=[])
    before = int(frame["instructionPointerReference"], 16)
    event, frame = editor.move("stepBack", event, granularity="instruction")
    assert 0 < before - int(frame["instructionPointerReference"], 16) < 16, frame
    while frame["line"] == 16:
        event, frame = editor.move("stepBack", event)
    assert (event["reason"], frame["line"]) == ("step", 15), (event, frame)

    event, frame = editor.move("reverseContinue", event)
    assert (event["reason"], frame["line"]) == ("breakpoint", 30), (event, frame)
    event, frame = editor.move("next", event)
    assert frame["line"] == 31, frame
    event, frame = editor.move("continue", event)
    assert (event["reason"], frame["name"]) == ("signal", "audit"), (event, frame)
    while "balance: 100" not in editor.output:
        editor.read()
    editor.evaluate("run 5", frame, "repl")
    editor.stop()
    assert not [message for message in editor.unread if message.get("event") == "exited"]
    editor.ask("terminate")
    editor.take("event", "exited")
    assert "Traceback" not in editor.output, editor.output
    editor.ask("disconnect")
    assert editor.adapter.wait() == 0


walk(Editor(sys.argv[1:]))

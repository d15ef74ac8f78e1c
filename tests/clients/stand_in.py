"""Usage: stand_in.py gdb|lldb|dlv ARG...
Is started by `reprise debug --crash` on fixtures/corruption.c as that debugger would be, and sends
the packets that it does. The gdb is one without XML. $SYMBOLS is a file of `nm`'s output."""
import os
import re
import shlex
import socket
import subprocess
import sys

with open(os.environ["SYMBOLS"]) as table:
    SYMBOLS = {words[2]: int(words[0], 16) for words in map(str.split, table) if len(words) == 3}
BALANCE = SYMBOLS["account"] + 8


class Remote:
    def __init__(self, family: int, address: str | tuple[str, int]) -> None:
        self.socket = socket.socket(family)
        self.socket.connect(address)
        self.input = self.socket.makefile("rb")
        self.socket.sendall(b"+")
        self.expect("QStartNoAckMode", "OK")

    def send(self, packet: str) -> None:
        self.socket.sendall(f"${packet}#{sum(packet.encode()) % 256:02x}".encode())

    def receive(self) -> str:
        body = b""
        while (byte := self.input.read(1)) != b"#":
            assert byte, "the server has gone"
            body += byte
        self.input.read(2)
        reply = body.partition(b"$")[2].decode("latin-1")
        return self.receive() if re.fullmatch("O[0-9a-f]+", reply) else reply

    def expect(self, packet: str, pattern: str) -> "re.Match[str]":
        self.send(packet)
        reply = self.receive()
        match = re.fullmatch(pattern, reply, re.DOTALL)
        assert match, f"{packet} gave {reply!r}, not {pattern}"
        return match

    def register(self, number: int) -> int:
        return int.from_bytes(bytes.fromhex(self.expect(f"p{number:x}", ".*")[0]), "little")

    def set_register(self, number: int, value: int) -> None:
        self.expect(f"P{number:x}={value.to_bytes(8, 'little').hex()}", "OK")

    def walk_back(self) -> str:
        """Returns the thread that damaged the pointer."""
        self.expect(f"Z2,{BALANCE:x},8", "OK")
        thread = self.expect("bc", f"T05thread:([^;]+);watch:{BALANCE:x};.*")[1]
        self.expect(f"z2,{BALANCE:x},8", "OK")
        self.expect(f"Hg{thread}", "OK")
        assert SYMBOLS["set_name"] < self.register(16) < SYMBOLS["renamer"]
        return thread


def be_gdb(words: list[str]) -> None:
    remote = Remote(socket.AF_UNIX, words[words.index("-ex") + 1].split()[-1])
    assert "features" not in remote.expect("qSupported:multiprocess+;swbreak+", "Packet.*")[0]
    remote.expect("g", "[0-9a-f]{1120}")
    thread = remote.walk_back()
    remote.expect(f"qThreadExtraInfo,{thread}", b"corruption".hex())
    # It reads the names of libraries from the program's memory.
    remote.expect(f"vFile:open:{b'/lib/x86_64-linux-gnu/libc.so.6'.hex()},0,0", "F[0-9a-f]+")
    remote.expect(f"vFile:open:{os.fsencode(os.environ['SYMBOLS']).hex()},0,0", "F-1,2")


def call_as_lldb(remote: Remote, code: int, data: int, value: int) -> None:
    """mov qword [rdi], value; ret."""
    remote.expect(f"M{code:x},8:48c707{value:02x}000000c3", "OK")
    saved = remote.expect("QSaveRegisterState", "[0-9]+")[0]
    stack = remote.register(7) - 256
    remote.expect(f"M{stack:x},8:{SYMBOLS['_start'].to_bytes(8, 'little').hex()}", "OK")
    for number, content in ((5, data), (7, stack), (16, code)):
        remote.set_register(number, content)
    remote.expect(f"Z0,{SYMBOLS['_start']:x},1", "OK")
    remote.expect("c", "T05.*")
    remote.expect(f"z0,{SYMBOLS['_start']:x},1", "OK")
    remote.expect(f"QRestoreRegisterState:{saved}", "OK")
    remote.expect(f"m{data:x},2", f"{value:02x}00")


def be_lldb(words: list[str]) -> None:
    with open(words[1].split()[-1]) as file:
        script = file.read()
    assert os.path.isfile(re.findall("target create .*'(.*)'", script)[0])
    remote = Remote(socket.AF_UNIX, re.findall("unix-connect://(/proc/self/fd/[0-9]+)", script)[0])
    remote.expect("qSupported:xmlRegisters=i386,arm,mips,arc;multiprocess+;fork-events+",
                  ".*ReverseContinue\\+.*")
    remote.expect("QThreadSuffixSupported", "")
    remote.expect("qHostInfo", f"triple:{b'x86_64-pc-linux-gnu'.hex()};.*")
    process = remote.expect("qProcessInfo", "pid:([0-9a-f]+);.*")[1]
    remote.expect("?", f"T0bthread:{process};hexname:{b'corruption'.hex()};.*")
    libraries = remote.expect("qXfer:libraries-svr4:read::0,ffff", "l.*libc.so.6.*")[0]
    assert "main-lm" not in libraries
    remote.expect("qMemoryRegionInfo:0", "start:0;size:400000;")
    remote.expect(f"qMemoryRegionInfo:{remote.register(7):x}",
                  f"start:.*;permissions:rw;name:{b'[stack]'.hex()};")

    code = int(remote.expect("_M100,rx", "[0-9a-f]+")[0], 16)
    data = int(remote.expect("_M8,rw", "[0-9a-f]+")[0], 16)
    crash = remote.register(16)
    call_as_lldb(remote, code, data, 1)
    call_as_lldb(remote, code, data, 2)
    assert remote.register(16) == crash
    remote.expect(f"M{BALANCE:x},1:00", "E01")
    remote.walk_back()
    remote.expect(f"m{data:x},1", "02")
    call_as_lldb(remote, code, data, 3)
    remote.expect(f"_m{data:x}", "OK")
    for bad in ("_M0,rw", "_Mffffffffffffffff,rw", f"_m{data:x}", "qreprise.Go:393939393939"):
        remote.expect(bad, "E.*")

    remote.expect(f"Z0,{SYMBOLS['audit']:x},1", "OK")
    remote.expect("qreprise.Go:35", "T05.*")
    remote.expect("c", "T00.*;library:;reason:exception;.*")
    remote.expect("c", "T05.*")
    assert remote.register(16) == SYMBOLS["audit"]
    remote.expect(f"m{data:x},1", "E0e")


def be_delve(words: list[str]) -> None:
    assert words[0] == "replay"
    assert subprocess.check_output(["rr", "--version"]).startswith(b"rr version 5.9.")
    line = subprocess.run(["rr", "replay", "--dbgport=0", words[1]], check=True, text=True,
                          stderr=subprocess.PIPE).stderr
    assert line.startswith("  gdb "), line
    fields = shlex.split(line)
    with open(fields[-1], "rb") as program:
        assert b"ada lovelace" in program.read()
    host, port = fields[fields.index("-ex") + 1].removeprefix("target extended-remote ").split(":")
    assert host == "127.0.0.1"
    remote = Remote(socket.AF_INET, (host, int(port)))
    remote.expect("QThreadSuffixSupported", "")
    remote.expect("qSupported:multiprocess+;swbreak+;hwbreak+;no-resumed+;xmlRegisters=i386",
                  ".*multiprocess\\+.*")
    remote.expect("Hgp0.0", "OK")
    remote.expect("qRegisterInfo0", "")
    # It knows only the registers that are children of a document's root.
    main = remote.expect("qXfer:features:read:target.xml:0,fff", "l.*")[0]
    bits = {name: int(size)
            for document in re.findall('<xi:include href="([^"]+)"', main)
            for name, size in re.findall(
                '<reg name="([^"]+)" bitsize="([0-9]+)"',
                remote.expect(f"qXfer:features:read:{document}:0,ffff", "l<feature .*")[0])}
    assert {"rip", "rsp", "rbp", "rcx", "fs_base"} <= bits.keys()
    remote.expect("g", f"[0-9a-f]{{{sum(bits.values()) // 4}}}")
    for unsupported in ("QListThreadsInStopReply", "x0,0"):
        remote.expect(unsupported, "")
    first = remote.expect("qfThreadInfo", "m(p[0-9a-f]+\\.[0-9a-f]+)")[1]
    remote.expect(f"qThreadStopInfo{first}", "")
    remote.expect("qXfer:siginfo:read::0,fff", "E..")

    remote.expect("Hcp-1.-1", "OK")
    thread = remote.walk_back()
    remote.expect(f"Hc{thread}", "OK")
    remote.expect("bs", f"T05thread:{thread};.*")
    remote.expect("qRRCmd:when:-1", b"Completed event: ".hex() + ".*")
    remote.expect("Hcp-1.-1", "OK")
    remote.expect("bc", "T00.*")
    remote.expect("vCont;c", "T0b.*")
    remote.expect(f"vCont;C0b:{first};c", "T09.*")
    remote.expect(f"vCont;s:{first}", "T05.*")
    remote.expect("vRun;", "T05.*")
    remote.expect("vCont;c", "T00.*")
    remote.send("k")
    assert remote.input.read() == b""


{"gdb": be_gdb, "lldb": be_lldb, "dlv": be_delve}[sys.argv[1]](sys.argv[2:])
print("walked back")

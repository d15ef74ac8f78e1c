"""Usage: lcov_rules.py FILE
Prints what genhtml 2.2 and later would refuse as inconsistent, and fails if there is any."""
import sys
from collections import defaultdict
from typing import Iterator


def contradictions(record: str) -> Iterator[str]:
    rows: dict[str, list[list[str]]] = defaultdict(list)
    for row in record.split("\n"):
        kind, _, fields = row.partition(":")
        rows[kind].append(fields.split(","))
    lines = {int(line): int(count) > 0 for line, count in rows["DA"]}
    calls = {name: int(count) > 0 for count, name in rows["FNDA"]}
    if len(calls) != len(rows["FN"]):
        yield f"{rows['SF']}: two functions have one name"
    functions: dict[int, bool] = defaultdict(bool)
    for line, name in rows["FN"]:
        functions[int(line)] |= calls[name]
    starts = sorted(functions)
    for start, end in zip(starts, starts[1:] + [sys.maxsize]):
        is_hit = any(hit for line, hit in lines.items() if start <= line < end)
        if start not in lines or functions[start] != is_hit:
            yield f"{rows['SF']}:{start}: a function disagrees with its lines"
    branches: dict[int, bool] = defaultdict(bool)
    for line, _, _, count in rows["BRDA"]:
        branches[int(line)] |= count not in ("-", "0")
    for number, is_evaluated in branches.items():
        if lines.get(number) != is_evaluated:
            yield f"{rows['SF']}:{number}: a line disagrees with its branches"


with open(sys.argv[1]) as file:
    records = file.read().split("end_of_record")
sys.exit("\n".join(text for record in records for text in contradictions(record)) or None)

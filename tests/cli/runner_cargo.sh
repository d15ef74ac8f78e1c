#!/bin/bash
source "$TESTS/runners_lib.sh"

cargo --version >/dev/null 2>&1 || skip "there is no cargo, and scripts/setup leaves it out for its size"
mkdir src
printf '[package]\nname = "queue"\nversion = "0.1.0"\n' >Cargo.toml
cat >src/lib.rs <<'END'
#[test]
fn drain() {
    let path = std::env::var("RUNS").unwrap();
    let runs = std::fs::read_to_string(&path).unwrap_or_default() + ".";
    std::fs::write(&path, &runs).unwrap();
    assert!(runs.len() < 2, "the queue is not empty");
}
END
expect_hunt 101 "$(recipe 'cargo test')"

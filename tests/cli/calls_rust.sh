#!/bin/bash
# `reprise calls` and `--block` on Rust.
source "$TESTS/lib.sh"

rustc --version >/dev/null || skip "there is no rustc"
cat >shop.rs <<'END'
mod shop {
    pub struct Cart { pub items: u32, pub total: f64 }
    pub trait Priced { fn price(&self) -> u32; }
    impl Priced for Cart { #[inline(never)] fn price(&self) -> u32 { self.items * 2 } }
    impl Cart { #[inline(never)] pub fn new(items: u32) -> Cart { Cart { items, total: 1.5 } } }
    #[inline(never)] pub fn find(name: &str, limit: Option<i32>) -> Option<i32> { limit.map(|n| n + name.len() as i32) }
    #[inline(never)] pub fn label<T: std::fmt::Debug>(value: T) -> String { format!("<{value:?}>") }
    #[inline(never)] pub fn pair(a: u32, c: char) -> (u32, u32) { (a, c as u32) }
    #[inline(never)] pub fn triple(a: u32) -> [u32; 3] { [a, a + 1, a + 2] }
    #[inline(never)] pub fn res(a: u64) -> Result<u64, String> { if a > 1 { Ok(a) } else { Err("no".into()) } }
}
use shop::Priced;
use std::hint::black_box as keep;
fn main() {
    keep(keep(shop::Cart::new(keep(3))).price());
    keep(shop::find(keep("abc"), keep(Some(4))));
    keep(shop::find(keep(""), keep(None)));
    keep(shop::label(keep(7u8)));
    keep(shop::pair(keep(1), keep('a')));
    keep(shop::triple(keep(4)));
    let _ = keep(shop::res(keep(1))); let _ = keep(shop::res(keep(2)));
    let numbers = keep(vec![7u64; 333]);
    println!("{:p}", &numbers[300]);
}
END
rustc -g --crate-name app shop.rs -o shop
expect_status 0 "$REPRISE" record ./shop
address=$(cat "$STDOUT")
expect_status 0 "$REPRISE" calls --json 'shop::*'
expect_json 'map(select(.function | test("closure") | not) | [.arguments, .result]) == [
    [{items: 3}, {items: 3, total: 1.5}],
    [{self: {items: 3, total: 1.5}}, 6],
    [{name: "abc", limit: {Some: 4}}, {Some: 7}],
    [{name: "", limit: "None"}, "None"],
    [{value: 7}, "<7>"],
    [{a: 1, c: 97}, {__0: 1, __1: 97}],
    [{a: 4}, [4, 5, 6]],
    [{a: 1}, {Err: "no"}],
    [{a: 2}, {Ok: 2}]]' "$STDOUT"
expect_status 0 "$REPRISE" calls Cart::price
expect_match 'Priced>::price\(self=\{items=3, total=1.5\}\) = 6$' "$STDOUT"
expect_status 0 "$REPRISE" calls --block --json "$address"
expect_json '.[-2:] | map([.kind, .size]) == [["allocated", 2664], ["freed", 2664]]' "$STDOUT"

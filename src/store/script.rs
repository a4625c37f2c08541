//! Joins the files of `lua/` into the one script that Redis runs.

use std::sync::LazyLock;

use crate::limits::{HOLDERS, WAITERS};

macro_rules! lua {
    ($($file:literal),*) => { concat!($(include_str!(concat!("../../lua/", $file, ".lua"))),*) };
}

/// Each file may use those before it.
const RULES: &str = lua!(
    "batch",
    "fields",
    "meta",
    "presence",
    "notes",
    "holders",
    "locks",
    "queue",
    "tombstones",
    "ops/acquire",
    "ops/release",
    "ops/extend",
    "ops/withdraw",
    "ops/reconcile",
    "ops/revoke",
    "ops/inspect",
    "ops/scan",
    "ops/sweep",
    "main"
);

/// The rules behind `clock`, which is Lua that defines `now`. Only tests bring their own.
pub fn assemble(clock: &str) -> String {
    format!("local MAX_HOLDERS, MAX_WAITERS = {HOLDERS}, {WAITERS}\n{clock}\n{RULES}")
}

pub(super) static SOURCE: LazyLock<String> = LazyLock::new(|| assemble(lua!("clock")));
pub(super) static SHA: LazyLock<String> = LazyLock::new(|| redis::Script::new(&SOURCE).get_hash().to_owned());

//! Joins the files of `lua/` into the one script that Redis runs.

use std::sync::LazyLock;

use crate::limits::{HOLDERS, WAITERS};

macro_rules! lua {
    ($($file:literal),*) => { concat!($(include_str!(concat!("../../lua/", $file, ".lua"))),*) };
}

// Each file may use those before it.
const BASE: &str = lua!("batch", "fields", "meta", "presence", "records", "shortcuts");
const RULES: &str = lua!(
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
    "ops/sweep"
);
const MAIN: &str = lua!("main");

/// The script behind `clock`, which is Lua that defines `now`. Only tests bring their own.
///
/// Redis defines a script's functions anew in every call, which costs more than a small batch. So
/// the rules are defined only when an operation has no shortcut.
pub fn assemble(clock: &str) -> String {
    format!(
        "{clock}
{BASE}
local function define_rules()
local MAX_HOLDERS, MAX_WAITERS, Operations = {HOLDERS}, {WAITERS}, {{}}
{RULES}
return {{ Operations = Operations, Locks = Locks, Notes = Notes }}
end
{MAIN}"
    )
}

pub(super) static SOURCE: LazyLock<String> = LazyLock::new(|| assemble(lua!("clock")));
pub(super) static SHA: LazyLock<String> = LazyLock::new(|| redis::Script::new(&SOURCE).get_hash().to_owned());

//! Rules that can be broken on purpose, to show that the simulator would notice.

use lockside::script::Script;

/// What it breaks, in which file, and how.
pub struct Sabotage(pub &'static str, &'static str, &'static str, &'static str);

/// The first three bring back the ways in which release 0.1.0 granted a lock twice.
pub const SABOTAGES: &[Sabotage] = &[
    Sabotage(
        "long callers wait for a missing server",
        "roll_call/roll_call",
        "then server.lost_at = Meta.began end",
        "then end",
    ),
    Sabotage("a step of the clock is corrected", "main", "Epoch.correct_clock(answered)", ""),
    Sabotage(
        "a rollback is noticed",
        "base/load",
        "local function has_gone_back(answered, answered_at)",
        "local function has_gone_back(answered, answered_at) do return end",
    ),
    Sabotage("a restart or failover is noticed", "base/load", "Meta.history ~= history", "false"),
    Sabotage(
        "the pause outlasts the grace",
        "roll_call/epoch",
        "Meta.began + grace + Limit.MARGIN",
        "Meta.began + grace / 2",
    ),
    Sabotage("the pause awaits every server", "roll_call/roll_call", "and Meta.awaited == 0 and", "and"),
    Sabotage(
        "an early end needs standing",
        "roll_call/roll_call",
        "Meta.is_complete = has_standing",
        "Meta.is_complete = true",
    ),
    Sabotage(
        "a server announces itself first",
        "roll_call/roll_call",
        "if not server then Me.announced",
        "if true then Me.announced",
    ),
    Sabotage(
        "lost leases are written back",
        "ops/restore",
        "if not (holder or Gate.expects_leases()) then",
        "if not holder then",
    ),
    Sabotage("a gone server stays on the roster", "ops/roster", "dismiss.is_clear and not", "not"),
    Sabotage("long leases are adopted", "ops/adopt", "holder.span > adopt.grace", "false"),
    Sabotage(
        "the missing are carried into later epochs",
        "roll_call/roll_call",
        "max(1, min(lost_at + shift, Meta.began))",
        "0",
    ),
    Sabotage(
        "a lease that came through a loss does not lapse early",
        "locks/holders",
        "if holder.serial > Meta.last_old_token and holder.acquired >= Meta.began then",
        "if true then",
    ),
    Sabotage(
        "another server keeps a copy",
        "ops/check",
        "elseif check.keeper ~= 0 then",
        "elseif false then",
    ),
    Sabotage("the token floor runs on", "main", "if Meta.last_token < token_floor then", "if false then"),
    Sabotage("a shortcut passes the gate", "base/shortcuts", " or terms.ttl > longest_ttl", ""),
    Sabotage(
        "a repeat's grant is not undone",
        "locks/undo",
        "if private then return true end",
        "do return true end",
    ),
    Sabotage(
        "a late batch does nothing",
        "main",
        "if sequence < last or follows > last then",
        "if false then",
    ),
    Sabotage("a Function's memory is checked", "base/memory", "meta.pulse == pulse", "meta.pulse"),
    Sabotage("a semaphore has a limit", "locks/holders", "and 1 or 0) < limit", "and 1 or 0) <= limit"),
    Sabotage(
        "nobody overtakes the queue",
        "locks/queue",
        "local head = Queue.get(lock, lock.first)",
        "local head = Queue.get(lock, lock.last)",
    ),
];

impl Sabotage {
    pub fn script(&self) -> Script {
        let Self(rule, file, old, new) = self;
        Script::assemble(|name, source| match name == format!("lua/{file}.lua") {
            true => {
                assert_eq!(source.matches(old).count(), 1, "\"{rule}\" is no longer written like that");
                source.replace(old, new)
            }
            false => source.into(),
        })
    }
}

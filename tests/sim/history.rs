//! What the clients believed, and the promises that it must keep. It knows none of the lock rules.

use std::fmt::Write;

use lockside::model::Mode;

use crate::world::SECOND;

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub enum Rule {
    Exclusion,
    SemaphoreLimit,
    RisingTokens,
    NoLongerThanAsked,
    OrderOfArrival,
    Progress,
    PromptRecovery,
    NoLitter,
    NoScriptError,
}

/// From when a lease is promised to keep others out.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Promise {
    Always,
    /// Once nothing has gone wrong for long enough to make a copy.
    OnceCopied,
    Never,
}

#[derive(Clone, Debug)]
pub struct Belief {
    pub lock: &'static str,
    pub mode: Mode,
    pub is_reentry: bool,
    pub promise: Promise,
    pub token: u64,
    pub host: usize,
    pub asked: u64,
    pub from: u64,
    pub until: u64,
}

#[derive(Debug)]
pub struct Violation {
    pub rule: Rule,
    pub at: u64,
    pub detail: String,
}

#[derive(Default)]
pub struct History {
    pub beliefs: Vec<Belief>,
    pub events: Vec<(u64, String)>,
    pub faults: u64,
    /// Times in which no fault was at work and every server granted.
    pub calms: Vec<(u64, u64)>,
    pub violations: Vec<Violation>,
}

fn seconds(time: u64) -> f64 {
    time as f64 / SECOND as f64
}

impl History {
    pub fn violate(&mut self, rule: Rule, at: u64, detail: String) {
        self.violations.push(Violation { rule, at, detail });
    }

    fn is_promised(&self, belief: &Belief, at: u64) -> bool {
        let was_copied =
            || self.calms.iter().any(|(from, until)| from.max(&belief.from) + 2 * SECOND <= *until.min(&at));
        belief.promise == Promise::Always || belief.promise == Promise::OnceCopied && was_copied()
    }

    /// Looks at the beliefs in the order in which they began.
    pub fn judge(&mut self) {
        let mut beliefs = self.beliefs.clone();
        beliefs.sort_by_key(|belief| (belief.lock, belief.from));
        for beliefs in beliefs.chunk_by(|a, b| a.lock == b.lock) {
            let mut current = Vec::<&Belief>::new();
            for (index, belief) in beliefs.iter().enumerate().filter(|(_, belief)| belief.until > belief.from)
            {
                current.retain(|other| other.until > belief.from);
                if let Some((rule, other)) =
                    self.conflict(belief, &current, &beliefs[index.saturating_sub(50)..index])
                {
                    self.violate(rule, belief.from, format!("{belief:?}\n  against {other:?}"));
                }
                current.push(belief);
            }
        }
        self.violations.sort_by_key(|violation| violation.at);
    }

    fn conflict<'a>(
        &self,
        belief: &Belief,
        current: &[&'a Belief],
        earlier: &'a [Belief],
    ) -> Option<(Rule, &'a Belief)> {
        let promised: Vec<_> =
            current.iter().copied().filter(|other| self.is_promised(other, belief.from)).collect();
        let clashes = |other: &&&Belief| match belief.mode {
            Mode::Exclusive => other.token != belief.token,
            mode => other.mode != mode,
        };
        // A late reply, or a re-entry, of a lease that was never promised may follow its successor.
        let is_excused =
            belief.promise != Promise::Always && current.iter().any(|other| other.token > belief.token);
        if let Some(other) = promised.iter().find(clashes).filter(|_| !is_excused) {
            return Some((Rule::Exclusion, other));
        }
        if matches!(belief.mode, Mode::Semaphore(limit) if promised.len() >= limit as usize) {
            return Some((Rule::SemaphoreLimit, promised[0]));
        }
        // Grants that may overlap can reach their clients in either order.
        let is_earlier = |other: &&Belief| {
            let is_exclusive = belief.mode == Mode::Exclusive || other.mode == Mode::Exclusive;
            other.from < belief.asked
                || is_exclusive && belief.promise == Promise::Always && other.until > other.from
        };
        let higher = earlier.iter().filter(is_earlier).find(|other| other.token >= belief.token);
        higher.filter(|_| !belief.is_reentry).map(|other| (Rule::RisingTokens, other))
    }

    /// The first violation, with what went before it.
    pub fn explain(&self) -> String {
        let Some(Violation { rule, at, detail }) = self.violations.first() else { return String::new() };
        let mut text = format!("{rule:?} at {:.3} s: {detail}\n", seconds(*at));
        let before: Vec<_> = self.events.iter().filter(|(time, _)| time <= at).collect();
        for (time, event) in &before[before.len().saturating_sub(25)..] {
            writeln!(text, "  {:9.3} s  {event}", seconds(*time)).unwrap();
        }
        text
    }
}

#[test]
fn the_judge_can_find_each_fault() {
    let rules_broken_by = |beliefs: &[(Mode, u64, u64, u64)]| {
        let belief = |&(mode, token, from, until)| Belief {
            lock: "a",
            mode,
            is_reentry: false,
            promise: Promise::Always,
            token,
            host: 0,
            asked: from,
            from,
            until,
        };
        let mut history = History { beliefs: beliefs.iter().map(belief).collect(), ..History::default() };
        history.judge();
        history.violations.iter().map(|violation| violation.rule).collect::<Vec<_>>()
    };
    let two = Mode::Semaphore(2);
    assert_eq!(
        rules_broken_by(&[(Mode::Exclusive, 1, 0, 5), (Mode::Shared, 2, 5, 9), (Mode::Shared, 3, 7, 9)]),
        []
    );
    assert_eq!(rules_broken_by(&[(Mode::Shared, 1, 0, 5), (Mode::Exclusive, 2, 4, 9)]), [Rule::Exclusion]);
    assert_eq!(rules_broken_by(&[(two, 1, 0, 9), (two, 2, 1, 9), (two, 3, 2, 9)]), [Rule::SemaphoreLimit]);
    assert_eq!(
        rules_broken_by(&[(Mode::Exclusive, 2, 0, 1), (Mode::Exclusive, 2, 2, 3)]),
        [Rule::RisingTokens]
    );
}

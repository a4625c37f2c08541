//! Every layout. Plain numbers that stand for times are shard time, in microseconds, unless they
//! say that they are on the contact clock. Those up to `Asker` are stored format.

use std::time::Duration;

use bytes::Bytes;

use super::{
    Cause, ModeCode, NoteKind, Reason, Stage, State, UndoState,
    field::{Field, Kind, Layout, layouts},
};
use crate::model::Key;

layouts! {
    /// The field `meta`: what every call changes. It overrides the same fields of `Meta`.
    Pulse { version: u8, writes: u64, last_call: u64, contact: i64, contact_at: u64, last_token: u64 }

    /// The field `epoch`.
    Meta {
        /// 2, the format in which this was the field `meta`, until a Pulse overrides it.
        version: u8,
        stage: Stage,
        epoch: u64,
        cause: Cause,
        /// `master_replid`, and behind Sentinel a slash and the `config-epoch`.
        history: Bytes,
        /// Shard time less Redis's clock.
        offset: i64,
        /// How many steps forward have been corrected.
        corrections: u64,
        last_call: u64,
        /// The contact clock, and the shard time up to which it has run.
        contact: i64,
        contact_at: u64,
        last_token: u64,
        /// Leases up to this serial are from before the epoch.
        last_old_token: u64,
        began: u64,
        full_pause_end: u64,
        /// The same on the contact clock, which decides.
        opens_at: i64,
        has_lost_data: bool,
        /// Whether fields of format version 1 may be left.
        has_old_records: bool,
        /// Whether the roster has every server that it should.
        is_complete: bool,
        roster_version: u64,
        /// How many servers have yet to report.
        awaited: u32,
        /// On the contact clock, the latest call of any server that has been pruned.
        pruned_at: i64,
        missing_since: u64,
        missing_until: u64,
        next_sweep: u64,
        sweep_cursor: Bytes,
    }

    /// A server's entry on the roster.
    Member {
        id: u64,
        state: State,
        is_forgotten: bool,
        grace: Duration,
        reach: Duration,
        /// When the epoch began that it has not reported in, or 0.
        lost_at: u64,
        /// The version of the roster in which the entry last changed.
        since: u64,
        /// Its host and its release, a line each.
        about: Bytes,
    }

    /// What follows the Member in a server's own field.
    Contact {
        /// The last that it has joined.
        epoch: u64,
        awaited: bool,
        /// The reach that every live server has seen; 0 while they do not know the server.
        announced: Duration,
        /// The version of the roster that it has seen.
        seen: u64,
        /// Of its last batch.
        sequence: u64,
        /// On the contact clock.
        heard: i64,
        session: u64,
        leases: u32,
    }

    /// One lease.
    Record {
        mode: ModeCode,
        /// 1 revoked, 2 released.
        marks: u8,
        key: Key,
        serial: u64,
        token: u64,
        attempt: u64,
        expires: u64,
        hold_until: u64,
        /// The only server that has confirmed it, or 0 for several.
        confirmer: u64,
        /// The server that keeps a copy, or 0.
        keeper: u64,
        second_attempt: u64,
        undo: UndoState,
        acquired: u64,
        /// The last in which a server has spoken for it.
        epoch: u64,
        ttl: Duration,
        /// The longest ttl that it has been granted or extended by.
        span: Duration,
        limit: u32,
        /// The owner, then each label's key and value, each behind a 16-bit length.
        details: Bytes,
    }

    /// The start of a lock's field, if it has more than one holder's record.
    Head {
        /// Always 0.
        tag: u8,
        first: Key,
        last: Key,
        waiting: u32,
        /// When the queue began. Places of an earlier queue do not count.
        queue: u64,
        watched_until: u64,
        crowd: u32,
        /// No holder in the crowd ends before this.
        due: u64,
        /// The numbers of the pages in use, a byte each.
        pages: Bytes,
        groups: Bytes,
    }

    /// Holders in a crowd that are alike to a newcomer. Only exclusive ones have a `token` here;
    /// `newest` is the highest that any of them has had.
    Group { mode: ModeCode, limit: u32, token: u64, newest: u64, count: u32 }

    /// A waiter's field, before its askers.
    Place { before: Key, after: Key, queue: u64, since: u64, field: Bytes, terms: Bytes }

    Terms {
        mode: ModeCode,
        limit: u32,
        ttl: Duration,
        /// If not 0, the grant lasts only this long, and has no `min_hold` yet.
        reserve_for: Duration,
        min_hold: Duration,
        details: Bytes,
    }

    Asker { server: u64, session: u64, attempt: u64 }

    /// What a server knows that changes with every batch.
    Header {
        /// Rises with each batch that this server sends to this shard.
        sequence: u64,
        /// The sequence of the batch in front of it in the same round, or 0.
        follows: u64,
        /// The sequence of its last batch that was done in this epoch, and the contact clock then.
        answered: u64,
        answered_at: i64,
        /// Shard time is at least this, by the server's own clock.
        earliest: u64,
        /// Tells the poll that named this primary from the server's others.
        poll: u64,
        /// No later than the start of that poll.
        vouched_at: u64,
        token_floor: u64,
        leases: u32,
    }

    /// Who sends a batch, and what it knows that seldom changes.
    Sender {
        server: u64,
        epoch: u64,
        /// Shard time has jumped ahead of the server's clock since this many corrections.
        saw_step: bool,
        corrections: u64,
        grace: Duration,
        reach: Duration,
        /// The version of its copy of the roster.
        seen: u64,
        has_restored: bool,
        /// An idle server calls more often than this.
        longest_gap: Duration,
        /// If not 0, a shard that had no call for this long may have had a successor.
        silence: Duration,
        /// This Redis is known never to have held a lock.
        is_new_redis: bool,
        shard: u8,
        own_field: Bytes,
        about: Bytes,
        /// The history that the poll reached, if it could tell.
        replid: Bytes,
        /// Sentinel's config-epoch.
        term: Bytes,
        /// The prefix of the channels for notes.
        channels: Bytes,
        /// A Join, until the server has joined the epoch.
        join: Bytes,
    }

    /// A server's copy of an earlier epoch's roster.
    Join {
        roster: Bytes,
        /// What shard time would be now in that epoch.
        as_of: u64,
        has_standing: bool,
        /// On Redis's own clock, the start of the poll that vouched for the copy.
        vouched_at: u64,
        announced: Duration,
    }

    /// The state of the shard, in front of the answers.
    Report {
        /// Up to `last_token` it is the new `Pulse`.
        version: u8,
        writes: u64,
        now: u64,
        contact: i64,
        contact_at: u64,
        last_token: u64,
        offset: i64,
        corrections: u64,
        epoch: u64,
        cause: Cause,
        stage: Stage,
        opens_at: i64,
        is_complete: bool,
        roster_version: u64,
        session: u64,
        announced: Duration,
        missing_until: u64,
        /// Unless the sender has this version.
        roster: Bytes,
        notes: Bytes,
    }

    Failure { operation: u32, message: Bytes }

    Note { kind: NoteKind, epoch: u64, number: u64, delay: Duration, field: Bytes, record: Bytes }

    /// One try at a lock.
    Ask {
        key: Key,
        /// Tells this call from others with the same key.
        attempt: u64,
        waits: bool,
        /// It has waited for a poll already.
        has_polled: bool,
        /// A LeaseKey, or nothing.
        parent: Bytes,
        terms: Bytes,
    }

    LeaseKey { key: Key, serial: u64 }
    Release { key: Key, serial: u64, waives_min_hold: bool }
    /// A ttl of 0 stands for that of the grant.
    Extend { key: Key, serial: u64, ttl: Duration }
    Withdraw { key: Key, attempt: u64, private: bool, ttl: Duration }
    /// `keeper` should have a copy: the sender, another server, or 0 for no change.
    Check { key: Key, serial: u64, keeper: u64 }
    Restore { as_of: i64, is_copy: bool, record: Bytes }
    Revoke { token: u64, force: bool }
    Inspect { waiters: u32, watch_for: Duration, from_page: u8, allow_incomplete: bool }
    Scan { epoch: u64, cursor: Bytes, prefix: Bytes, contended_only: bool, allow_incomplete: bool }
    Probe { hurries: bool, skips: bool }
    Adopt { cursor: Bytes, grace: Duration }
    Dismiss { server: u64, is_clear: bool }
    HandOver { server: u64, since: u64, is_successor: bool }
    Forget { server: u64 }
    Nothing {}

    /// `holder` is any one's Record, or nothing.
    Refusal { holder: Bytes, next_end: Duration, keep_asking: bool }
    /// `first` is the Member of one of the `count` servers that are awaited, or nothing.
    Wait { reason: Reason, left: Duration, count: u32, first: Bytes }
    /// `next_page` is 0 after the last.
    LockPage { records: Bytes, places: Bytes, waiting: u32, next_page: u8 }
    Names { cursor: Bytes, lines: Bytes }
    /// For each server a Member and a Contact.
    Roll { servers: Bytes }
}

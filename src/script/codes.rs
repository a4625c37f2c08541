//! Every code. Lua spells `AnswerCode::OtherMode` as `Answer.OTHER_MODE`.

use super::field::{Codes, Field, Kind, codes};

codes! {
    /// One of `lua/ops/`. Those up to `Check` need nothing from `lua/roll_call/`.
    OpCode as Op, text: false {
        Acquire = 1, Release = 2, Extend = 3, Withdraw = 4, Check = 5, Restore = 6, Revoke = 7, Inspect = 8,
        Scan = 9, Repair = 10, Probe = 11, Adopt = 12, Dismiss = 13, HandOver = 14, Forget = 15, Roll = 16,
    }

    /// What became of a batch.
    Status as Status, text: true {
        Done = 0,
        OtherEpoch = 1,
        /// Its deadline has passed, or a later batch has run.
        Late = 2,
        NotPrimary = 3,
        OtherHistory = 4,
        NewerFormat = 5,
        /// One operation raised an error, and the batch has changed nothing.
        Failed = 6,
    }

    /// What became of an operation.
    AnswerCode as Answer, text: true {
        No = 0, Yes = 1, Lease = 2, Held = 3, Queued = 4, Lost = 5, Recovering = 6, Announcing = 7,
        Full = 8, OtherMode = 9, NotReentrant = 10, TooManyHolders = 11, TooManyWaiters = 12,
        /// It made progress but ran out of work.
        Again = 13,
        /// Send it again once the primary has been vouched for anew.
        AfterPoll = 14,
        State = 15, Names = 16, Roll = 17, Live = 18,
    }

    ModeCode as Mode, text: false { Exclusive = 1, Shared = 2, Semaphore = 3 }

    /// `lua/locks/undo.lua` explains these.
    UndoState as UndoState, text: false { Seen = 0, Unseen = 1, Reserved = 2 }

    NoteKind as NoteKind, text: false {
        /// The waiter `number` has the lock. It counts only in the reply of a vouched primary.
        Granted = 1,
        /// The waiter `number` should ask again after `delay`.
        Wake = 2,
        WakeAll = 3,
        /// A lease has been released or revoked.
        Ended = 4,
        /// A watched lock's holders have changed.
        Changed = 5,
        /// Keep a copy of this lease.
        Keep = 6,
        Adopted = 7,
        /// The roster or the pause of the shard `number` has changed.
        Roster = 8,
        /// The server `number` asks what the others are doing.
        Survey = 9,
        /// The answer to that, in `record`.
        Activity = 10,
    }

    /// Why an epoch began.
    Cause as Cause, text: false { Empty = 0, History = 1, Rollback = 2, Silence = 3, Upgrade = 4 }

    /// Every stage but the last is a pause. `lua/roll_call/migration.lua` explains two of them.
    Stage as Stage, text: false { Unfenced = 0, Paused = 1, Importing = 2, Open = 3 }

    /// A server on the roster.
    State as State, text: false {
        Absent = 0,
        Live = 1,
        /// It has stopped or fallen silent. A new epoch still awaits it.
        Gone = 2,
        /// It missed a pause, and may have had long leases.
        Missing = 3,
    }

    /// Why a call must wait.
    Reason as Reason, text: false { Pause = 0, Missing = 1, Announcing = 2 }
}

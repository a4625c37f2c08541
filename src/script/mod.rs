//! The script that Redis runs, and its wire format. Codes and layouts are stated here once, and
//! given to the Lua when it is assembled. Whatever comes from Redis is checked here.

mod assemble;
mod codes;
mod field;
mod layouts;
mod record;
mod reply;
mod request;

use std::time::Duration;

pub use assemble::{SCRIPT, Script, Variant};
pub use codes::*;
pub use field::{Field, pack, unpack_all};
pub use layouts::*;
pub use record::{RELEASED, REVOKED};
pub use reply::{Answer, Reply, WrongNode};
pub use request::{Batch, Op, server_field};

pub const FORMAT_VERSION: u8 = 3;
/// The id under which all servers listen for notes.
pub const EVERYONE: u64 = 0;
/// How long a primary is trusted after the start of a poll that named it.
pub const VOUCH: Duration = Duration::from_secs(2);
/// What a full pause adds to the grace: the old primary's last vouch, and a second to spare.
pub const MARGIN: Duration = VOUCH.saturating_add(Duration::from_secs(1));
/// A batch that is this old does nothing. Its sender waits a little longer, also if its clock is fast.
pub const BATCH_TIMEOUT: Duration = Duration::from_millis(1998);
/// A server's waiters lapse when it has not called for this long.
pub const PRESENCE: Duration = Duration::from_millis(3500);
/// A jump of Redis's clock by less than this is not taken for a step.
pub const CLOCK_TOLERANCE: Duration = Duration::from_millis(5);
/// Lua's numbers are doubles, which are exact up to here.
pub const EXACT: u64 = 1 << 53;

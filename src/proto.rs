//! The messages and stubs generated from `proto/`.

#![allow(clippy::all, missing_docs, rustdoc::all)]

tonic::include_proto!("lockside.v1");

/// The trailer that gives the reason for a failed call.
pub const REASON_TRAILER: &str = "lockside-reason";
/// The trailer that says after how many milliseconds a repeat may succeed.
pub const RETRY_TRAILER: &str = "lockside-retry-ms";
/// The trailer in which `LOCK_HELD` has an encoded [`Holder`].
pub const HOLDER_TRAILER: &str = "lockside-holder-bin";

/// The encoded descriptors of the API and its imports.
pub const DESCRIPTORS: &[u8] = tonic::include_file_descriptor_set!("descriptors");

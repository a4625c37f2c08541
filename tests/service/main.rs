//! The real server on real Redis processes, through gRPC and the command line.

mod bad_input;
mod client;
mod commands;
mod data_loss;
mod kinds;
mod leases;
mod limits;
mod operator;
mod outages;
mod parsers;
mod pipeline;
mod prelude;
mod redis_access;
mod run;
mod security;
mod server;
#[path = "../support/mod.rs"]
mod support;
mod topologies;
mod waiting;

//! Checks the simulator's Redis against a real one, with the script calls of seeded runs.

use std::collections::BTreeMap;

use lockside::script::{SCRIPT, Script};

use crate::{
    lua::{Call, Interpreter},
    story,
    support::Redis,
    world::{Plan, World},
};

/// Both get the time and the history from further keys, and scan in one sorted step.
fn script() -> Script {
    let edits = [
        ("call('INFO', 'replication')", "'role:master master_replid:' .. keys[4]"),
        ("call('TIME')", "{ keys[2], keys[3] }"),
        ("'COUNT', count)", "'COUNT', 100000)"),
        (
            "return step[1], fields",
            "table.sort(fields, function(a, b) return position(a) < position(b) end) return step[1], fields",
        ),
        (
            "local key, values,",
            "local function position(f) local n = 0 for i = 1, #f do n = (n * 257 + byte(f, i)) % 2 ^ 44 end return n end local key, values,",
        ),
    ];
    Script::assemble(|_, source| {
        edits.iter().fold(source.into(), |source: String, (old, new)| source.replace(old, new))
    })
}

#[tokio::test]
async fn a_real_redis_gives_the_same_replies() {
    let (redis, script) = (Redis::start(&[]).await, script());
    let mut connection = redis::Client::open(redis.url()).unwrap().get_connection().unwrap();
    let sha: String =
        redis::cmd("SCRIPT").arg("LOAD").arg(&script.usual.source).query(&mut connection).unwrap();
    let stand_in = Interpreter::new(&script);
    for seed in [0, 2, 4] {
        let record = move || {
            let world = World::new(Plan::new(seed));
            world.network().output.recorded = Some(Vec::new());
            world.run(&Interpreter::new(&SCRIPT), story::tell(world.clone(), 20));
            world.network().output.recorded.take().unwrap()
        };
        let (calls, mut call) = (std::thread::spawn(record).join().unwrap(), Call::default());
        assert!(calls.len() > 200);
        for recorded in calls {
            if !recorded.had_data {
                call = Call::default();
                redis::cmd("FLUSHALL").exec(&mut connection).unwrap();
            }
            let (seconds, micros) = (recorded.time_us / 1_000_000, recorded.time_us % 1_000_000);
            let keys = ["shard".into(), seconds.to_string(), micros.to_string(), recorded.replid]
                .map(String::into_bytes);
            let real: Vec<u8> = redis::cmd("EVALSHA")
                .arg(&sha)
                .arg(4)
                .arg(&keys)
                .arg(&recorded.arguments)
                .query(&mut connection)
                .unwrap();
            assert_eq!(stand_in.run(&mut call, &keys, &recorded.arguments, false).unwrap(), real);
        }
        let real: BTreeMap<Vec<u8>, Vec<u8>> =
            redis::cmd("HGETALL").arg("shard").query(&mut connection).unwrap();
        assert_eq!(call.hash.fields().cloned().collect::<BTreeMap<_, _>>(), real);
    }
}

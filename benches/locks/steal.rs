//! Keeps other guests of a shared host out of the figures. They can slow a sample severalfold.

use std::time::Duration;

use tokio::time::sleep;

use crate::load::Sample;

const TOLERATED: f64 = 0.05;
const TRIES: usize = 3;

/// The clock ticks that the hypervisor has withheld from this machine, and all ticks.
fn ticks() -> (f64, f64) {
    let stat = std::fs::read_to_string("/proc/stat").unwrap();
    let ticks: Vec<f64> = stat.split_whitespace().skip(1).take(8).map(|n| n.parse().unwrap()).collect();
    (ticks[7], ticks.iter().sum())
}

/// Repeats a disturbed measurement. The choice goes by stolen time alone, never by the result.
pub async fn calmest(warm_up: Duration, measure: impl AsyncFn() -> Sample) -> Sample {
    let mut samples = Vec::new();
    for _ in 0..TRIES {
        let (sample, before) = tokio::join!(measure(), async {
            sleep(warm_up).await;
            ticks()
        });
        let after = ticks();
        let stolen = (after.0 - before.0) / (after.1 - before.1);
        samples.push(Sample { stolen, ..sample });
        if stolen <= TOLERATED {
            break;
        }
    }
    samples.into_iter().min_by(|a, b| a.stolen.total_cmp(&b.stolen)).unwrap()
}

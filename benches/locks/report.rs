//! The tables, in Markdown, and the chart.

use crate::{
    load::{Sample, Work},
    race::{Row, System},
};

type Figure = fn(&Sample) -> f64;
const RATE: Figure = |sample| sample.cycles_per_second;
const LATENCY: Figure = |sample| sample.median_acquire_us;
const FAIRNESS: Figure = |sample| sample.fairness;
const REDIS_CPU: Figure = |sample| sample.redis_us_per_cycle;

/// Three significant digits, with commas.
fn round(figure: f64) -> String {
    let unit = 10_f64.powf((figure.log10().floor() - 2.0).max(0.0));
    match ((figure / unit).round() * unit) as u64 {
        whole @ 1000.. => format!("{},{:03}", whole / 1000, whole % 1000),
        whole => whole.to_string(),
    }
}

pub fn table(rows: &[Row]) -> String {
    let mut table = "| work | system | cycles a second | lowest to highest | median acquire, µs | fairness | Redis CPU, µs a cycle |\n\
                     |---|---|--:|--:|--:|--:|--:|\n"
        .to_owned();
    for (i, row) in rows.iter().enumerate() {
        let [lowest, median, highest] = row.spread(RATE).map(round);
        let uses_our_redis =
            !matches!(row.system, System::Etcd | System::EtcdOnDisk | System::Empty | System::Peer(_));
        let cells = [
            (i == 0 || rows[i - 1].work != row.work).then(|| row.work.title()),
            Some(row.system.title().into()),
            Some(median),
            Some(format!("{lowest} to {highest}")),
            (!row.work.one_lock).then(|| round(row.spread(LATENCY)[1])),
            (row.work.one_lock && row.work.callers <= 64).then(|| format!("{:.2}", row.spread(FAIRNESS)[1])),
            uses_our_redis.then(|| format!("{:.1}", row.spread(REDIS_CPU)[1])),
        ];
        table += &format!("| {} |\n", cells.map(Option::unwrap_or_default).join(" | "));
    }
    let stolen = rows.iter().map(|row| row.spread(|sample| sample.stolen)[2]).fold(0.0, f64::max);
    table + &format!("\nThe hypervisor withheld at most {:.0}% of CPU time in any sample.\n", 100.0 * stolen)
}

pub fn ratios(rows: &[Row]) -> String {
    use System::*;
    let (lone, own, many, one) = (Work::own(1), Work::own(64), Work::own(1024), Work::one(64));
    let median = |figure, key| Some(rows.iter().find(|row| (row.work, row.system) == key)?.spread(figure)[1]);
    let ratio = |figure, ours, theirs| Some(median(figure, ours)? / median(figure, theirs)?);
    let least_latency = || Some(median(LATENCY, (lone, Empty))? + median(LATENCY, (lone, SetNx))?);
    let ratios = [
        (
            "1 caller's acquire, over one empty call plus one `SET NX`",
            median(LATENCY, (lone, Unary)).zip(least_latency()).map(|(ours, least)| ours / least),
        ),
        ("64 callers, unary, over etcd on tmpfs", ratio(RATE, (own, Unary), (own, Etcd))),
        ("64 callers, unary, over empty calls", ratio(RATE, (own, Unary), (own, Empty))),
        ("1,024 callers, Pipeline, over `SET NX`", ratio(RATE, (many, Pipeline), (many, SetNx))),
        ("Redis's CPU for that, over `SET NX`", ratio(REDIS_CPU, (many, Pipeline), (many, SetNx))),
        ("hand-offs, over etcd on tmpfs", ratio(RATE, (one, Unary), (one, Etcd))),
        (
            "hand-offs over 80 servers, over one server",
            ratio(RATE, (Work::one(80), Fleet), (Work::one(80), Unary)),
        ),
    ];
    let lines = ratios.into_iter().filter_map(|(what, ratio)| Some(format!("| {what} | {:.2} |\n", ratio?)));
    "| comparison | ratio |\n|---|--:|\n".to_owned() + &lines.collect::<String>()
}

/// Bars of cycles a second, each kind of work on a scale of its own.
pub fn chart(rows: &[Row]) -> String {
    const LEFT: f64 = 210.0;
    const WIDTH: f64 = 420.0;
    let (mut shapes, mut y) = (String::new(), 0);
    for group in rows.chunk_by(|a, b| a.work == b.work).filter(|group| group.len() > 1) {
        y += 32;
        shapes += &format!(
            "<text x='12' y='{y}' font-weight='bold'>{}: cycles a second</text>\n",
            group[0].work.title()
        );
        let scale = WIDTH / group.iter().map(|row| row.spread(RATE)[2]).fold(0.0, f64::max);
        for row in group {
            y += 20;
            let [lowest, median, highest] = row.spread(RATE);
            let colour = match row.system {
                System::Unary | System::Fleet | System::Pipeline | System::RustClient => "#1f6feb",
                System::Empty | System::SetNx => "#c9d1d9",
                System::Etcd | System::EtcdOnDisk | System::Peer(_) => "#8b949e",
            };
            let (from, to) = (LEFT + lowest * scale, LEFT + highest * scale);
            shapes += &format!(
                "<text x='{}' y='{y}' text-anchor='end'>{}</text><rect x='{LEFT}' y='{}' width='{:.0}' height='14' fill='{colour}'/>\
                 <path d='M{from:.0} {}H{to:.0}' stroke='black'/><text x='{:.0}' y='{y}'>{}</text>\n",
                LEFT - 8.0,
                row.system.title(),
                y - 12,
                median * scale,
                y - 5,
                to + 6.0,
                round(median),
            );
        }
    }
    format!(
        "<svg xmlns='http://www.w3.org/2000/svg' width='700' height='{}' font-family='sans-serif' font-size='13'>\n\
         <rect width='100%' height='100%' fill='white'/>\n{shapes}</svg>\n",
        y + 16
    )
}

//! Draws what each client saw during one failover.

use std::fmt::Write;

use crate::outages::Trace;

const LEFT: f64 = 230.0;
const WIDTH: f64 = 640.0;
const ROW: f64 = 34.0;
const TOP: f64 = 30.0;

pub fn draw(rows: &[(&str, &Trace)], from_s: f64, until_s: f64) -> String {
    let x = |seconds: f64| LEFT + WIDTH * (seconds.clamp(from_s, until_s) - from_s) / (until_s - from_s);
    let bottom = TOP + ROW * rows.len() as f64;
    let mut body = String::new();
    for (row, (title, trace)) in rows.iter().enumerate() {
        let y = TOP + ROW * row as f64;
        writeln!(body, r#"<text x="10" y="{}">{title}</text>"#, y + 18.0).unwrap();
        for (outcome, from, until) in *trace {
            let colour = match outcome.as_str() {
                "OK" => "#a6dba0",
                "RECOVERING" => "#fee090",
                _ => "#d0d0d0",
            };
            let (left, width) = (x(*from), x(*until) - x(*from));
            writeln!(body, r#"<rect x="{left:.1}" y="{y}" width="{width:.1}" height="26" fill="{colour}"/>"#)
                .unwrap();
            if width > 9.0 * outcome.len() as f64 {
                writeln!(
                    body,
                    r#"<text x="{:.1}" y="{}" text-anchor="middle">{outcome}</text>"#,
                    left + width / 2.0,
                    y + 18.0
                )
                .unwrap();
            }
        }
    }
    for second in (0..=until_s as u32).step_by(5) {
        writeln!(
            body,
            r#"<text x="{:.1}" y="{}" text-anchor="middle">{second} s</text>"#,
            x(second.into()),
            bottom + 14.0
        )
        .unwrap();
    }
    format!(
        r#"<svg xmlns="http://www.w3.org/2000/svg" width="{}" height="{}" font-family="sans-serif" font-size="12">
<rect width="100%" height="100%" fill="white"/>
{body}<path d="M{fault:.1} 20V{bottom}" stroke="crimson"/>
<text x="{fault:.1}" y="15" text-anchor="middle" fill="crimson">partition</text>
</svg>
"#,
        LEFT + WIDTH + 20.0,
        bottom + 26.0,
        fault = x(0.0),
    )
}

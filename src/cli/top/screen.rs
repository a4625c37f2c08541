//! What `top` draws. Every text from outside goes through `printable`.

use std::time::Duration;

use ratatui::{
    Frame,
    layout::{Constraint::*, Layout, Rect},
    style::{Color, Style, Stylize},
    text::Line,
    widgets::{Block, Paragraph, Row, Sparkline, Table, TableState, Wrap},
};

use super::snapshot::{Snapshot, brief};
use crate::{
    Error,
    cli::{
        output::{lock_text, printable, span},
        status::{SERVER_COLUMNS, server_row, shards_in_short},
    },
    proto::{ActivityInterval, LockState, ServerState},
};

const MOST_SERVER_ROWS: usize = 8;
/// In fewer columns only the chosen list is shown, so that names stay legible.
const WIDE: u16 = 120;

type Measure = dyn Fn(&ActivityInterval) -> u64;

pub struct Screen {
    snapshot: Snapshot,
    /// Why the snapshot is out of date.
    failure: Option<Error>,
    list: usize,
    row: usize,
    /// The chosen lock, as last read.
    pub lock: Option<LockState>,
}

fn row<const N: usize>(cells: [String; N]) -> Row<'static> {
    Row::new(cells.map(|cell| printable(&cell)))
}

impl Screen {
    pub fn new(snapshot: Snapshot) -> Self {
        let list = snapshot.lists().iter().position(|list| !list.rows.is_empty()).unwrap_or(0);
        Self { snapshot, failure: None, list, row: 0, lock: None }
    }

    pub fn chosen(&self) -> Option<String> {
        Some(self.snapshot.lists()[self.list].rows.get(self.row)?[0].clone())
    }

    /// The choice follows its lock when the list is sorted anew.
    pub fn refresh(&mut self, snapshot: Result<Snapshot, Error>) {
        let chosen = self.chosen();
        self.failure = snapshot.map(|snapshot| self.snapshot = snapshot).err();
        self.row = self.snapshot.lists()[self.list]
            .rows
            .iter()
            .position(|row| Some(&row[0]) == chosen.as_ref())
            .unwrap_or(self.row);
        self.move_row(0);
    }

    pub fn move_row(&mut self, by: isize) {
        self.row = self
            .row
            .saturating_add_signed(by)
            .min(self.snapshot.lists()[self.list].rows.len().saturating_sub(1));
    }

    pub fn move_list(&mut self, by: usize) {
        (self.list, self.row) = ((self.list + by) % 3, 0);
    }

    pub fn draw(&self, frame: &mut Frame) {
        let status = &self.snapshot.status;
        let warnings = self
            .failure
            .iter()
            .map(ToString::to_string)
            .chain(self.snapshot.warning())
            .chain(status.troubles.clone());
        let mut lines = vec![Line::from(printable(&format!(
            "lockside top: {}, namespace {}, shards {}. Arrows and tab choose a lock, q quits",
            status.topology,
            status.namespace,
            shards_in_short(status)
        )))];
        lines.extend(warnings.take(3).map(|warning| Line::from(printable(&warning)).yellow()));
        let server_rows = status.servers.len().min(MOST_SERVER_ROWS) as u16 + 3;
        let heights = [Length(2 * lines.len() as u16 - 1), Length(5), Fill(1), Fill(1), Length(server_rows)];
        let [head, charts, lists, lock, servers] = Layout::vertical(heights).areas(frame.area());
        frame.render_widget(Paragraph::new(lines).wrap(Wrap { trim: true }), head);
        self.draw_charts(frame, charts);
        self.draw_lists(frame, lists);
        let chosen = self.lock.as_ref().filter(|lock| Some(&lock.name) == self.chosen().as_ref());
        let text = chosen.map(|lock| lock_text(lock).replace("\n\n", "\n")).unwrap_or_default();
        frame.render_widget(Paragraph::new(text).block(Block::bordered().title("Holders and queue")), lock);
        self.draw_servers(frame, servers);
    }

    fn draw_charts(&self, frame: &mut Frame, area: Rect) {
        let (activity, [left, right]) =
            (&self.snapshot.activity, Layout::horizontal([Fill(1); 2]).areas(area));
        let seconds = span(activity.interval).as_secs_f64().max(1.0);
        let mean_wait = |it: &ActivityInterval| span(it.waited).as_micros() as u64 / it.waits.max(1) as u64;
        let last = activity.intervals.last().copied().unwrap_or_default();
        let charts: [(_, _, &Measure, _); 2] = [
            (
                left,
                format!("Grants: {:.1} a second", last.grants as f64 / seconds),
                &|it| it.grants as u64,
                Color::Green,
            ),
            (
                right,
                format!("Mean wait: {}", brief(Duration::from_micros(mean_wait(&last)))),
                &mean_wait,
                Color::Yellow,
            ),
        ];
        for (area, title, value, color) in charts {
            let shown = &activity.intervals
                [activity.intervals.len().saturating_sub(area.width.saturating_sub(2).into())..];
            let title = format!("{title} (last {})", brief(span(activity.interval) * shown.len() as u32));
            frame.render_widget(
                Sparkline::default()
                    .data(shown.iter().map(value))
                    .fg(color)
                    .block(Block::bordered().title(title)),
                area,
            );
        }
    }

    fn draw_lists(&self, frame: &mut Frame, area: Rect) {
        let alone = std::array::from_fn(|index| Percentage(if index == self.list { 100 } else { 0 }));
        let shares = if area.width < WIDE { alone } else { [Fill(4), Fill(6), Fill(5)] };
        let areas: [Rect; 3] = Layout::horizontal(shares).areas(area);
        let widths = [
            [Fill(1), Length(7), Length(8)],
            [Fill(2), Length(8), Fill(3)],
            [Fill(1), Length(15), Length(7)],
        ];
        for (index, list) in self.snapshot.lists().into_iter().enumerate() {
            let table = Table::new(list.rows.into_iter().map(row), widths[index])
                .header(Row::new(list.header).bold());
            let table =
                table.block(Block::bordered().title(list.title)).row_highlight_style(Style::new().reversed());
            frame.render_stateful_widget(
                table,
                areas[index],
                &mut TableState::new().with_selected((index == self.list).then_some(self.row)),
            );
        }
    }

    fn draw_servers(&self, frame: &mut Frame, area: Rect) {
        let status = &self.snapshot.status;
        let rows = status.servers.iter().map(|server| {
            row(server_row(status, server)).fg(if server.state() == ServerState::Missing {
                Color::Red
            } else {
                Color::Reset
            })
        });
        let widths = [Length(13), Max(19), Min(8), Length(7), Max(13), Length(7), Max(10)];
        let block = Block::bordered().title(format!(
            "Servers: {}, of which {} answered",
            status.servers.len(),
            self.snapshot.activity.servers
        ));
        frame.render_widget(
            Table::new(rows, widths).header(Row::new(SERVER_COLUMNS).bold()).block(block),
            area,
        );
    }
}

//! A profile for people: alone, beside a trace, or beside another program's.

use std::fmt::{self, Display, Formatter};

use super::Profile;
use super::figures::{Line, Traffic};
use super::ranks::Communication;
use super::report::{Part, Report, Times};

/// The rows of a breakdown that the text shows.
const SHOWN: usize = 10;
const LABEL: usize = 44;
const WIDTH: usize = 100;

/// The figures of one column.
type Column<'a> = (&'a Report, &'a Times);

fn time(ns: u64) -> String {
    match ns {
        ..1000 => format!("{ns} ns"),
        1000..1_000_000 => format!("{:.2} µs", ns as f64 / 1e3),
        _ => format!("{:.3} ms", ns as f64 / 1e6),
    }
}

pub(super) fn size(bytes: u64) -> String {
    match bytes {
        ..1024 => format!("{bytes} B"),
        1024..1_048_576 => format!("{:.1} KiB", bytes as f64 / 1024.0),
        _ => format!("{:.1} MiB", bytes as f64 / 1048576.0),
    }
}

fn percent(share: f64) -> String {
    format!("{:.0}%", 100.0 * share)
}

fn row(f: &mut Formatter, label: &str, cells: impl IntoIterator<Item = String>) -> fmt::Result {
    spaced_row(f, label, 17, cells)
}

fn spaced_row(f: &mut Formatter, label: &str, width: usize, cells: impl IntoIterator<Item = String>) -> fmt::Result {
    let label = hadal_files::one_line(label);
    // The end of a path says more than its start.
    let excess = label.chars().count().saturating_sub(LABEL);
    let label = if excess > 0 {
        format!("  …{}", String::from_iter(label.chars().skip(excess + 3)))
    } else {
        label.to_string()
    };
    write!(f, "{label:<LABEL$}")?;
    cells.into_iter().try_for_each(|cell| write!(f, " {cell:>width$}"))?;
    writeln!(f)
}

fn breakdown(
    f: &mut Formatter,
    title: &str,
    columns: &[Column],
    parts: fn(&Times) -> &[Part],
    most: usize,
) -> fmt::Result {
    writeln!(f, "\n{title}")?;
    let mut names = Vec::new();
    for part in columns.iter().flat_map(|(_, times)| parts(times).iter().take(most)) {
        if !names.contains(&&part.name) {
            names.push(&part.name);
        }
    }
    names.into_iter().try_for_each(|name| {
        let own = columns.iter().map(|(_, times)| parts(times).iter().find(|part| part.name == *name));
        let cells =
            own.map(|part| part.map_or("-".into(), |part| format!("{} {:>4}", time(part.ns), percent(part.share))));
        row(f, &format!("  {name}"), cells)
    })
}

fn table(f: &mut Formatter, columns: &[Column]) -> fmt::Result {
    breakdown(f, "busy", columns, |times| &times.busy, usize::MAX)?;
    writeln!(f)?;
    type Figure = fn(&Column) -> String;
    let figures: [(&str, Figure); 10] = [
        ("PE, TFLOPS and share of its peak", |(_, it)| format!("{:.2} {:>4}", it.tflops, percent(it.pe_share_of_peak))),
        ("PE at half rate", |(_, it)| time(it.pe_throttled_ns)),
        ("DMA, bytes and share of its peak", |(all, it)| {
            format!("{} {:>4}", size(all.bytes_moved), percent(it.dma_share_of_peak))
        }),
        ("  to or from HBM", |(it, _)| size(it.hbm_bytes)),
        ("operations for each of those", |(it, _)| it.roofline.intensity.map_or("-".into(), |it| format!("{it:.1}"))),
        ("the roofline's bound", |(it, _)| it.roofline.bound.into()),
        ("  and the time at it", |(it, _)| time(it.roofline.least_ns)),
        ("peak SBUF, of each partition", |(it, _)| {
            format!("{} {:>4}", size(it.sbuf.peak), percent(it.sbuf.peak as f64 / it.sbuf.size as f64))
        }),
        ("peak PSUM, of each partition", |(it, _)| {
            format!("{} {:>4}", size(it.psum.peak), percent(it.psum.peak as f64 / it.psum.size.max(1) as f64))
        }),
        ("instructions", |(it, _)| it.instructions.to_string()),
    ];
    figures.into_iter().try_for_each(|(label, cell)| row(f, label, columns.iter().map(cell)))?;
    breakdown(f, "critical path, by cause", columns, |times| &times.critical_path.by_cause, SHOWN)?;
    breakdown(f, "critical path, by source line", columns, |times| &times.critical_path.by_line, SHOWN)
}

/// Writes a paragraph, indented, in lines of at most [`WIDTH`] characters.
fn paragraph(f: &mut Formatter, text: &str) -> fmt::Result {
    let mut line = String::from("   ");
    for word in text.split(' ') {
        if line.chars().count() + 1 + word.chars().count() > WIDTH {
            writeln!(f, "{}", std::mem::replace(&mut line, "   ".into()))?;
        }
        line.extend([" ", word]);
    }
    writeln!(f, "{line}")
}

fn advice(f: &mut Formatter, report: &Report) -> fmt::Result {
    let Some(advice) = &report.advice else { return Ok(()) };
    if advice.is_empty() {
        return writeln!(f, "\nno advice: none of the changes that Hadal tries would save 2% of the time");
    }
    writeln!(f, "\nadvice, and what each change alone would save")?;
    advice.iter().try_for_each(|item| {
        let share = percent(item.saves_ns as f64 / report.estimated_ns as f64);
        row(f, &format!("  {}", item.kind), [format!("{} {share:>4}", time(item.saves_ns))])?;
        paragraph(f, &item.message)
    })
}

/// A table with a line of titles, unless it has no rows.
fn list<const N: usize>(
    f: &mut Formatter,
    titles: (&str, [&str; N]),
    rows: impl Iterator<Item = (String, [String; N])>,
) -> fmt::Result {
    for (position, (name, cells)) in rows.take(SHOWN).enumerate() {
        if position == 0 {
            writeln!(f)?;
            spaced_row(f, titles.0, 10, titles.1.map(String::from))?;
        }
        spaced_row(f, &format!("  {name}"), 10, cells)?;
    }
    Ok(())
}

fn figures(f: &mut Formatter, report: &Report) -> fmt::Result {
    let Some(figures) = &report.figures else { return Ok(()) };
    let cells = |it: &Traffic| {
        let sizes = [it.mean_transfer_bytes, it.mean_run_bytes, it.reloaded_bytes, it.spilled_bytes];
        let [each, run, reloaded, spilled] = sizes.map(|bytes| if bytes > 0 { size(bytes) } else { "-".into() });
        [it.transfers.to_string(), each, run, reloaded, spilled]
    };
    let titles = ["count", "mean size", "mean run", "reloaded", "spilled"];
    list(f, ("transfers, by tensor", titles), figures.tensors.iter().map(|it| (it.name.clone(), cells(&it.traffic))))?;
    let moving = figures.lines.iter().filter(|it| it.traffic.transfers > 0);
    list(f, ("transfers, by source line", titles), moving.map(|it| (it.name.clone(), cells(&it.traffic))))?;
    let multiplying = figures.lines.iter().filter(|it| it.transpose_share.is_some());
    let shares = |it: &Line| [it.tile_fill, it.transpose_share].map(|share| share.map_or("-".into(), percent));
    list(f, ("PE, by source line", ["tile fill", "transposes"]), multiplying.map(|it| (it.name.clone(), shares(it))))
}

fn ranks(f: &mut Formatter, Communication { rank, world_size, ranks }: &Communication) -> fmt::Result {
    writeln!(f)?;
    row(f, "ranks", ["time", "in collectives", "not overlapped"].map(String::from))?;
    // Those with the most of their own to do come first.
    let mut shown = Vec::from_iter(ranks);
    shown.sort_by_key(|it| std::cmp::Reverse(it.time_ns.saturating_sub(it.waiting_ns)));
    for it in shown.iter().take(SHOWN) {
        row(f, &format!("  rank {}", it.rank), [it.time_ns, it.communication_ns, it.exposed_ns].map(time))?;
    }
    match (ranks.len(), world_size) {
        (1, 1) => writeln!(f, "  it is timed as the only rank; --ranks gives it others"),
        (1, _) => writeln!(f, "  it is timed as one of {world_size} ranks, whose peers are never late"),
        _ => writeln!(f, "  the advice and the figures are those of rank {rank}, the slowest of {world_size}"),
    }
}

fn change(from: u64, to: u64) -> String {
    format!("{:+.1}%", 100.0 * (to as f64 / from.max(1) as f64 - 1.0))
}

const OWN_SCHEDULE: &str = "this is the time of Hadal's schedule, not of AWS's compiler's; \
    against measured kernels it is typically within a fifth (docs/nki-compiler.md)";

impl Report {
    /// Its lines.
    pub fn confidence(&self) -> Vec<String> {
        let caveat = if self.validated { "" } else { "; unvalidated: no trace of this chip is public" };
        let range = format!("likely between {} and {}{caveat}", time(self.range.low_ns), time(self.range.high_ns));
        let doubts = self.range.doubts.iter().map(|doubt| {
            let sides =
                [(doubt.less_ns, "less"), (doubt.more_ns, "more")].into_iter().filter(|side| 10 * side.0 > doubt.ns());
            let sides = Vec::from_iter(sides.map(|(ns, side)| format!("{} {side}", time(ns))));
            format!("  it could be {}: {}", sides.join(" or "), doubt.message)
        });
        [range].into_iter().chain(doubts).chain(self.scheduled_by_hadal.then(|| OWN_SCHEDULE.into())).collect()
    }

    pub fn headline(&self) -> String {
        let measured =
            self.measured_ns.map(|ns| format!("; measured {} ({})", time(ns), change(ns, self.estimated_ns)));
        format!("estimated {} on {}{}", time(self.estimated_ns), self.target, measured.unwrap_or_default())
    }
}

impl Display for Profile<'_> {
    fn fmt(&self, f: &mut Formatter) -> fmt::Result {
        let report = &self.report;
        writeln!(f, "{}\n{}", report.headline(), report.confidence().join("\n"))?;
        advice(f, report)?;
        report.communication.iter().try_for_each(|it| ranks(f, it))?;
        if let Some(measured) = &report.measured {
            row(f, "", ["predicted", "measured"].map(String::from))?;
            table(f, &[(report, &report.predicted), (report, measured)])?;
        } else {
            table(f, &[(report, &report.predicted)])?;
        }
        figures(f, report)
    }
}

impl Profile<'_> {
    /// This profile beside that of another version of the program.
    pub fn beside<'a>(&'a self, other: &'a Profile<'a>) -> impl Display + 'a {
        let reports = [&self.report, &other.report];
        fmt::from_fn(move |f| {
            let [own, others] = reports.map(|report| report.estimated_ns);
            writeln!(f, "{}, against {} for the other ({})", reports[0].headline(), time(others), change(others, own))?;
            writeln!(f, "{}", reports[0].confidence().join("\n"))?;
            advice(f, reports[0])?;
            row(f, "", ["this", "other"].map(String::from))?;
            table(f, &reports.map(|report| (report, &report.predicted)))
        })
    }
}

//! The report for a terminal.

use std::mem::{replace, take};

use unicode_width::UnicodeWidthStr;

use super::column::Column;
use super::groups::Group;
use super::histogram::Histogram;
use super::number::{count, counted, percent};
use super::source::Source;
use super::summary::Summary;
use super::text_errors::TextErrors;
use super::text_plot::{Cell, MARGIN, Strip};
use crate::common::message::visible;

const LEGEND: &str = "├─▒┃▒─┤ is a box plot, • an outlier, and « or » values far beyond the plot.";
const NARROWEST: usize = 30;
const WIDE_ENOUGH_FOR_SHARES: usize = 60;
const INDENT: usize = 2;
const MAX_GROUPS: usize = 12;
const WIDEST_LABEL: usize = 20;

/// The parameters of ANSI's escape codes.
const PLAIN: &str = "";
const BOLD: &str = "1";
const FAINT: &str = "2";
const RED: &str = "31";
const YELLOW: &str = "33";

pub(crate) fn render(
    source: &Source<'_>,
    columns: &[Column],
    text_errors: Option<&TextErrors>,
    width: usize,
    colour: bool,
) -> String {
    let mut screen = Screen { text: String::new(), width: width.max(NARROWEST), colour };
    let rows = counted(source.row_count, "row");
    screen.paragraph(0, BOLD, &format!("{}: {rows}, judged by the {} rule", source.title, source.method));
    screen.paragraph(0, FAINT, LEGEND);
    for column in columns {
        screen.line("");
        screen.column(column, &source.by);
    }
    for examples in
        text_errors.iter().flat_map(|errors| errors.examples.chunk_by(|a, b| a.column_name == b.column_name))
    {
        screen.line("");
        let cells = counted(examples[0].cells_in_column, "inconsistent cell");
        screen.paragraph(0, BOLD, &format!("{}: {cells}", examples[0].column_name));
        examples.iter().for_each(|example| screen.paragraph(INDENT, PLAIN, &example.reason));
    }
    screen.text
}

struct Screen {
    text: String,
    width: usize,
    colour: bool,
}

impl Screen {
    fn column(&mut self, column: &Column, by: &[String]) {
        let summary = &column.summary;
        let name = if column.name.is_empty() { "(no name)" } else { column.name.as_str() };
        self.paragraph(0, BOLD, &format!("{name}: {}", verdict(summary)));
        if let Some(reason) = &column.left_out {
            self.paragraph(INDENT, FAINT, &format!("Left out of the measurements: {reason}."));
        }
        self.paragraph(INDENT, PLAIN, &stats(summary));
        if let Some(histogram) = &column.histogram {
            self.plots(column, histogram, by);
        }
        for advice in &column.advice {
            self.paragraph(INDENT, YELLOW, &format!("{}. {}", advice.title, advice.text));
        }
    }

    /// Draws a column's histogram and box plots. The groups' boxes share the column's scale, and lie between their
    /// labels and their counts of outliers.
    fn plots(&mut self, column: &Column, histogram: &Histogram, by: &[String]) {
        let groups: &[Group] = match &column.groups {
            Some(groups) => &groups.worst[..groups.worst.len().min(MAX_GROUPS)],
            None => &[],
        };
        let label_room = WIDEST_LABEL.min(self.width / 4);
        let labels: Vec<String> = groups.iter().map(|group| cut(&one_line(&group.label), label_room)).collect();
        let tally = |Group { summary, .. }: &Group| match summary
            .outlier_share
            .filter(|_| self.width >= WIDE_ENOUGH_FOR_SHARES)
        {
            Some(share) if share > 0.0 => format!(" {} ({})", count(summary.outliers), percent(share)),
            _ => format!(" {}", count(summary.outliers)),
        };
        let tallies: Vec<String> = groups.iter().map(tally).collect();
        let (left, right) = (INDENT + widest(&labels), widest(&tallies));
        let (strip, indent) = (Strip::new(histogram, self.width.saturating_sub(left + right)), " ".repeat(left));

        let values: Vec<f64> = histogram.bars.iter().flat_map(|bar| [bar.low, bar.high]).collect();
        let mut lines = strip.histogram();
        lines.push(strip.box_plot(&column.summary, &values));
        for cells in &lines {
            self.line(&format!("{indent}{}", self.drawn(cells)));
        }
        if let Some((low, high)) = strip.ends().filter(|(low, high)| low < high) {
            let (low, high) = (column.summary.figure(low), column.summary.figure(high));
            if let Some(gap) = strip.cells().checked_sub(low.len() + high.len() + 1) {
                let scale = format!("{low} {}{high}", " ".repeat(gap));
                self.line(&format!("{indent}{}{}", " ".repeat(MARGIN), self.styled(FAINT, &scale)));
            }
        }

        let Some(all) = &column.groups else { return };
        let shown =
            if (groups.len() as u64) < all.count { format!("the {} worst", groups.len()) } else { "each".into() };
        let heading = format!(
            "By {}: {} in {}, with their own fences. In {shown}:",
            by.join(", "),
            counted(all.outliers, "outlier"),
            counted(all.count, "group")
        );
        self.paragraph(INDENT, PLAIN, &heading);
        for ((group, label), tally) in groups.iter().zip(&labels).zip(&tallies) {
            let extremes: Vec<f64> = [group.summary.min, group.summary.max].into_iter().flatten().collect();
            let cells = self.drawn(&strip.box_plot(&group.summary, &extremes));
            self.line(&format!("{}{label}{cells}{tally:>right$}", " ".repeat(left - label.width())));
        }
    }

    fn drawn(&self, cells: &[Cell]) -> String {
        let mut text = String::new();
        for run in cells.chunk_by(|a, b| a.is_outlier == b.is_outlier) {
            let style = if run.iter().any(|cell| cell.is_outlier) { RED } else { PLAIN };
            text.push_str(&self.styled(style, &run.iter().map(|cell| cell.glyph).collect::<String>()));
        }
        text
    }

    fn styled(&self, style: &str, text: &str) -> String {
        if self.colour && style != PLAIN { format!("\x1b[{style}m{text}\x1b[0m") } else { text.to_string() }
    }

    fn paragraph(&mut self, indent: usize, style: &str, text: &str) {
        for line in wrapped(&one_line(text), self.width - indent) {
            self.line(&format!("{}{}", " ".repeat(indent), self.styled(style, &line)));
        }
    }

    fn line(&mut self, line: &str) {
        self.text.push_str(line.trim_end());
        self.text.push('\n');
    }
}

fn verdict(summary: &Summary) -> String {
    if summary.outliers == 0 {
        return "no outliers".to_string();
    }
    format!(
        "{} ({}), {} low and {} high",
        counted(summary.outliers, "outlier"),
        percent(summary.outlier_share.unwrap_or(0.0)),
        count(summary.outliers_low),
        count(summary.outliers_high)
    )
}

fn stats(summary: &Summary) -> String {
    let mut text = format!("{}, {} missing.", counted(summary.count, "value"), count(summary.missing));
    if let Some(five) = summary.five_numbers() {
        let [min, median, max] = [five.min, five.median, five.max].map(|value| summary.figure(value));
        text.push_str(&format!(" From {min} to {max}, median {median}."));
    }
    if let (Some(lower), Some(upper)) = (summary.lower, summary.upper) {
        text.push_str(&format!(" Fences {} and {}.", summary.figure(lower), summary.figure(upper)));
    }
    text
}

fn one_line(text: &str) -> String {
    visible(text).replace('\n', "\\n")
}

fn widest(texts: &[String]) -> usize {
    texts.iter().map(|text| text.width()).max().unwrap_or(0)
}

fn cut(text: &str, width: usize) -> String {
    let mut kept = text.to_string();
    if kept.width() > width {
        while kept.width() >= width && kept.pop().is_some() {}
        kept.push('…');
    }
    kept
}

/// Wraps `text` at spaces, and within any word that is longer than a line.
fn wrapped(text: &str, width: usize) -> Vec<String> {
    let (mut lines, mut line) = (Vec::new(), String::new());
    for word in text.split(' ') {
        if !line.is_empty() && line.width() + 1 + word.width() > width {
            lines.push(take(&mut line));
        } else if !line.is_empty() {
            line.push(' ');
        }
        for character in word.chars() {
            line.push(character);
            if line.width() > width {
                line.pop();
                lines.push(replace(&mut line, character.to_string()));
            }
        }
    }
    lines.push(line);
    lines
}

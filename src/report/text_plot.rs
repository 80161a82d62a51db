//! Histograms and box plots as lines of characters.

use super::histogram::Histogram;
use super::summary::Summary;

const BLOCKS: [char; 9] = [' ', '▁', '▂', '▃', '▄', '▅', '▆', '▇', '█'];
const EIGHTHS: usize = 8;
const HISTOGRAM_LINES: usize = 2;
const WIDEST_BAR: usize = 4;
/// The number of cells at each end of a line that are reserved for marking values beyond the plot.
pub(crate) const MARGIN: usize = 2;

/// One character of a plot, and whether it shows outliers.
#[derive(Clone, Copy)]
pub(crate) struct Cell {
    pub glyph: char,
    pub is_outlier: bool,
}

const BLANK: Cell = Cell { glyph: ' ', is_outlier: false };

/// The layout of a column's bulk over the cells of a line. Bins are merged or widened by whole factors, so the plot
/// shows no false ripple.
pub(crate) struct Strip<'a> {
    histogram: &'a Histogram,
    bins_a_bar: usize,
    cells_a_bar: usize,
    bars: usize,
}

impl<'a> Strip<'a> {
    /// Lays the histogram out over `room` cells, which include the margins.
    pub(crate) fn new(histogram: &'a Histogram, room: usize) -> Self {
        let (bins, room) = (histogram.bins.max(1) as usize, room.saturating_sub(2 * MARGIN).max(1));
        let bins_a_bar = bins.div_ceil(room);
        let bars = bins.div_ceil(bins_a_bar);
        Self { histogram, bins_a_bar, cells_a_bar: (room / bars).clamp(1, WIDEST_BAR), bars }
    }

    /// Returns the width of the plot in cells, without the margins.
    pub(crate) fn cells(&self) -> usize {
        self.bars * self.cells_a_bar
    }

    /// Returns the lowest and the highest value between the margins.
    pub(crate) fn ends(&self) -> Option<(f64, f64)> {
        Some((
            self.histogram.bulk().map(|bar| bar.low).reduce(f64::min)?,
            self.histogram.bulk().map(|bar| bar.high).reduce(f64::max)?,
        ))
    }

    fn blank_line(&self) -> Vec<Cell> {
        vec![BLANK; self.cells() + 2 * MARGIN]
    }

    /// Returns the index of the cell for `value`. A value beyond the bulk gets the first or the last cell of the line.
    fn cell_of(&self, value: f64) -> usize {
        let bins = (value - self.histogram.start) / self.histogram.width + 1e-9;
        if bins < 0.0 {
            0
        } else if bins >= self.histogram.bins as f64 {
            self.cells() + 2 * MARGIN - 1
        } else {
            MARGIN + (bins * self.cells_a_bar as f64 / self.bins_a_bar as f64) as usize
        }
    }

    /// Returns the lines of the histogram, from the top down.
    pub(crate) fn histogram(&self) -> Vec<Vec<Cell>> {
        let (mut totals, mut outliers) = (vec![0_u64; self.bars], vec![0_u64; self.bars]);
        for bar in self.histogram.bulk() {
            let index = bar.bin as usize / self.bins_a_bar;
            totals[index] += bar.count;
            outliers[index] += if bar.is_outlier { bar.count } else { 0 };
        }
        let tallest = totals.iter().copied().max().unwrap_or(0).max(1);
        let mut lines = Vec::new();
        for level in (0..HISTOGRAM_LINES).rev() {
            let mut line = self.blank_line();
            for (index, cell) in line.iter_mut().skip(MARGIN).take(self.cells()).enumerate() {
                let bar = index / self.cells_a_bar;
                let height = (totals[bar] * (HISTOGRAM_LINES * EIGHTHS) as u64).div_ceil(tallest) as usize;
                let glyph = BLOCKS[height.saturating_sub(level * EIGHTHS).min(EIGHTHS)];
                *cell = Cell { glyph, is_outlier: 2 * outliers[bar] > totals[bar] };
            }
            lines.push(line);
        }
        lines
    }

    /// Draws a box plot whose whiskers reach at most to the fences, and marks the `values` that lie beyond the fences.
    pub(crate) fn box_plot(&self, summary: &Summary, values: &[f64]) -> Vec<Cell> {
        let mut line = self.blank_line();
        let Some(five) = summary.five_numbers() else { return line };
        let (lower, upper) = summary.fences();
        let (left, right) = (lower.max(five.min).min(five.q1), upper.min(five.max).max(five.q3));
        let mut draw = |from: f64, to: f64, glyph: char, is_outlier: bool| {
            for cell in line.iter_mut().take(self.cell_of(to) + 1).skip(self.cell_of(from)) {
                *cell = Cell { glyph, is_outlier };
            }
        };
        for &value in values.iter().filter(|&&value| !summary.accepts(value)) {
            draw(value, value, '•', true);
        }
        draw(left, right, '─', false);
        draw(left, left, '├', false);
        draw(right, right, '┤', false);
        draw(five.q1, five.q3, '▒', false);
        draw(five.median, five.median, '┃', false);
        if self.cell_of(five.min) == 0 {
            draw(five.min, five.min, '«', !summary.accepts(five.min));
        }
        if self.cell_of(five.max) > self.cells() + MARGIN {
            draw(five.max, five.max, '»', !summary.accepts(five.max));
        }
        line
    }
}

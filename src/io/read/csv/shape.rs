//! Finds the lines that form the table: the longest run of lines of one shape, and any line that might be its data.

use super::sample::{Sampled, is_date, is_number};

type IsKind = fn(&str) -> bool;
const KINDS: [IsKind; 2] = [is_number, is_date];

/// The typical width and column contents of a table's rows, which tell them from titles and footnotes.
#[derive(Default)]
pub(crate) struct Shape {
    pub width: usize,
    may_be_short: bool,
    /// The number of cells that a typical row fills. `reach` is its length without trailing empty cells.
    filled: usize,
    reach: usize,
    /// The test for numbers or for dates, for each column that mostly holds one of them.
    kinds: Vec<Option<IsKind>>,
}

impl Shape {
    /// Finds the shape of the rows. If they `may_be_short`, as those of a worksheet are, their width is ignored.
    pub(crate) fn of(rows: &[Sampled], may_be_short: bool) -> Self {
        let width = |row: &Sampled| (if may_be_short { 0 } else { row.cells.len() }, row.is_comment);
        let runs = rows.chunk_by(|above, below| width(above) == width(below));
        let Some(run) = runs.max_by_key(|run| (!run[0].is_comment, run.len())) else { return Self::default() };
        // The run may begin with titles that are filled up with empty cells.
        let later = &run[run.len() / 2..];
        let median = |of: fn(&Sampled) -> usize| {
            *later.iter().map(of).collect::<Vec<_>>().select_nth_unstable(later.len() / 2).1
        };
        // Its first row may be a header and does not vote, and its last row breaks ties.
        let mut votes = vec![[0; 2]; run.iter().map(|row| row.cells.len()).fold(0, usize::max)];
        for (index, cell) in run[usize::from(run.len() > 1)..].iter().chain(run.last()).flat_map(Sampled::present) {
            votes[index].iter_mut().zip(KINDS).for_each(|(vote, is_kind)| *vote += if is_kind(cell) { 1 } else { -1 });
        }
        let kinds = votes.iter().map(|votes| Some(KINDS[votes.iter().position(|&vote| vote > 0)?])).collect();
        let (filled, reach) = (median(|row| row.filled().count()), median(Sampled::reach));
        Self { width: votes.len(), may_be_short, filled, reach, kinds }
    }

    pub(crate) fn count_value_columns(&self) -> usize {
        self.kinds.iter().flatten().count()
    }

    /// Returns the row's cells in the columns of numbers and dates.
    fn value_cells<'a>(&self, row: &'a Sampled) -> Vec<(usize, &'a str)> {
        row.present().filter(|&(index, _)| matches!(self.kinds.get(index), Some(Some(_)))).collect()
    }

    /// Returns whether the row has a number or a date, even a malformed one such as `<0.5` or `12 kg`.
    fn has_value(row: &Sampled) -> bool {
        let is_spoilt = |cell: &str| {
            cell.trim_start_matches(|sign: char| !sign.is_alphanumeric()).starts_with(|first: char| first.is_numeric())
                && cell.split_whitespace().count() <= 2
        };
        row.filled().any(|cell| is_number(cell) || is_date(cell) || is_spoilt(cell))
    }

    /// Counts the title rows above the table. Rows count as titles only if the row below them is surely the table's
    /// first.
    pub(crate) fn count_titles(&self, rows: &[Sampled]) -> usize {
        let is_full = |row: &Sampled| {
            (self.reach..=self.width).contains(&row.reach())
                && 2 * row.filled().count() > self.filled
                && !row.is_comment
        };
        let first_full = match rows.iter().position(is_full) {
            // In a single column, only a gap sets a title apart.
            Some(0) if self.reach == 1 => rows.iter().position(|row| row.follows_a_gap || row.has_values()),
            first => first,
        };
        // Notes that are strewn over a sheet can fill a row, but less so than the header does.
        let above_data = rows.iter().position(|row| is_full(row) && Self::has_value(row)).unwrap_or(0);
        let fullest =
            (0..above_data).rev().filter(|&row| is_full(&rows[row])).max_by_key(|&row| rows[row].filled().count());
        let candidates =
            [fullest, first_full].into_iter().flatten().filter(|&first| first > 0 && first + 1 < rows.len());
        candidates.map(|first| self.count_titles_above(rows, first)).find(|&titles| titles > 0).unwrap_or(0)
    }

    fn count_titles_above(&self, rows: &[Sampled], first: usize) -> usize {
        let (above, candidate) = (&rows[first - 1], &rows[first]);
        if !self.is_header(candidate, &rows[first + 1..]) {
            // The last comment is the header if it names every column.
            let names = above.cells.len() - usize::from(above.cells[0] == "#");
            return if above.is_comment { first - usize::from(names == self.width) } else { 0 };
        }
        let (own, is_set_apart) = (candidate.filled().count(), candidate.follows_a_gap || above.is_comment);
        let is_sparse = |row: &Sampled| 2 * row.filled().count() <= own;
        let is_title = match self.count_value_columns() {
            0 => self.reach > 1 && (is_set_apart || (above.reach() == 1 && own > 2 && own == self.reach)),
            _ if is_set_apart || is_sparse(above) => true,
            _ if first == 1 => above.cells.len() != self.width || above.has_values(),
            _ => above.has_values() && rows[..first].iter().any(is_sparse),
        };
        let holds_data = |row: &Sampled| !row.is_comment && row.filled().filter(|cell| is_number(cell)).count() > 1;
        let has_row = rows[..first].iter().any(|row| row.cells.len() == self.width && holds_data(row));
        let has_table = rows[..first].windows(3).any(|rows| rows.iter().all(holds_data));
        if is_title && !has_row && !has_table { first } else { 0 }
    }

    /// Returns whether the row is a header. It is data if it has values of the same kind wherever the rows below it do,
    /// unless those values are years or column numbers.
    pub(crate) fn is_header(&self, row: &Sampled, below: &[Sampled]) -> bool {
        let own = self.value_cells(row);
        if own.is_empty() || !own.iter().all(|&(index, cell)| self.kinds[index].is_some_and(|is_kind| is_kind(cell))) {
            return true;
        }
        let numbers = own.iter().map(|&(index, cell)| Some((index, f64::from(cell.parse::<u16>().ok()?))));
        let Some(numbers): Option<Vec<_>> = numbers.collect() else { return false };
        let column = |index: usize| below.iter().filter_map(move |row| row.cells.get(index)?.parse::<f64>().ok());
        let is_year = |number: f64| (1800.0..2200.0).contains(&number) && number.fract() == 0.0;
        let is_named_by_year = |&(index, number): &(usize, f64)| is_year(number) && !column(index).all(is_year);
        let stands_apart = |&(index, number): &(usize, f64)| {
            let (least, most) = (column(index).fold(f64::MAX, f64::min), column(index).fold(f64::MIN, f64::max));
            least - number > (most - least).max(own.len() as f64)
        };
        let count_from =
            |start: u8| numbers.iter().zip(u32::from(start)..).all(|(own, count)| own.1 == f64::from(count));
        let has_label = own[0].0 > 0;
        ((own.len() > 1 || has_label) && numbers.iter().all(is_named_by_year))
            || (count_from(0) && (own.len() > 1 || row.cells[0].is_empty()))
            || (count_from(1) && has_label && own.len() > 2 && (own.len() > 6 || numbers.iter().all(stands_apart)))
    }

    /// Counts the rows under a header that hold units or further names, which are words where the table has values.
    pub(crate) fn count_subheaders(&self, rows: &[Sampled]) -> usize {
        let has_words =
            |row: &&Sampled| !Self::has_value(row) && !self.value_cells(row).is_empty() && row.reach() <= self.width;
        let wordy = &rows[..rows.iter().take_while(has_words).count()];
        // Words such as `ND` or `refused` are data, so it takes a unit, or the name of pandas' index below them.
        let has_unit = |row: &Sampled| self.value_cells(row).iter().any(|(_, word)| is_unit(word));
        match wordy {
            _ if wordy.len() == rows.len() => 0,
            [_, .., last] if last.reach() == 1 => wordy.len(),
            [first, later @ ..] if has_unit(first) => {
                1 + later.iter().take_while(|row| row.cells[0].is_empty() || has_unit(row)).count()
            }
            _ => 0,
        }
    }

    /// Returns the first of the footnotes at the end of `rows`, which are a file's last rows.
    pub(crate) fn first_note<'a>(&self, rows: &'a [Sampled]) -> Option<&'a Sampled> {
        let is_misshapen = |row: &Sampled| row.cells.len() != self.width && !self.may_be_short;
        let may_be_note = |row: &&Sampled| {
            row.is_comment || (!Self::has_value(row) && (is_misshapen(row) || 2 * row.filled().count() <= self.width))
        };
        let last = &rows[rows.len() - rows.iter().rev().take_while(may_be_note).count()..];
        let has_words = |row: &Sampled| !self.value_cells(row).is_empty();
        let is_prose =
            |row: &Sampled| row.filled().any(|cell| cell.contains(": ") || cell.split_whitespace().count() > 3);
        let begins_notes = |row: &&Sampled| match row.follows_a_gap {
            _ if row.is_comment => self.width > 1 && (is_misshapen(row) || row.reach() == 1),
            true => is_misshapen(row) || has_words(row) || is_prose(row),
            false => row.reach() == 1 && has_words(row) && is_prose(row),
        };
        // In a sheet, notes may be strewn over any cells, even right below the table.
        let are_strewn = last.len() > 1 && last.iter().any(|row| row.cells[0].is_empty() && has_words(row));
        last.iter().find(begins_notes).or(last.first().filter(|_| are_strewn))
    }
}

fn is_unit(word: &str) -> bool {
    const UNITS: &str =
        "s ms min h m mm cm km g mg kg t l ml k c f degc deg v mv w kw kwh mw pa hpa kpa bar hz ppm ppb usd eur";
    word.starts_with(['(', '['])
        || (word.contains(['%', '°', '/', '^', 'µ', '²', '³', '$', '€'])
            && !word.starts_with('#')
            && !word.eq_ignore_ascii_case("n/d"))
        || UNITS.split(' ').any(|unit| word.replace(' ', "").eq_ignore_ascii_case(unit) && word != "T" && word != "F")
}

//! Checks and rewrites a statement's tokens where the parser would fail on them or build too deep a tree.

use datafusion::common::{Result, plan_err};
use datafusion::sql::sqlparser::keywords::Keyword;
use datafusion::sql::sqlparser::tokenizer::{Token, TokenWithSpan, Whitespace};

/// The greatest depth of a syntax tree. Each level takes stack space when the tree is planned, copied or dropped.
/// SQLite and DuckDB have the same limit.
pub(crate) const MAX_DEPTH: usize = 1000;

pub(crate) fn keyword_of(token: &TokenWithSpan) -> Keyword {
    if let Token::Word(word) = &token.token { word.keyword } else { Keyword::NoKeyword }
}

fn is_set_operator(keyword: Keyword) -> bool {
    matches!(keyword, Keyword::UNION | Keyword::INTERSECT | Keyword::EXCEPT | Keyword::MINUS)
}

/// The chains of operators between one pair of parentheses. `a + b + c` is a tree with a level for each operator.
#[derive(Default)]
struct Chains {
    /// The lengths of the current chains of set operators, of joins, of `AND` and `OR`, and of all other operators.
    lengths: [usize; 4],
    /// The depth of the deepest finished part of the current item of each chain.
    below: [usize; 4],
}

impl Chains {
    /// Ends the chains that bind more tightly than `level`.
    fn end_below(&mut self, level: usize) {
        for tighter in (level + 1..4).rev() {
            let depth = std::mem::take(&mut self.lengths[tighter]) + std::mem::take(&mut self.below[tighter]);
            self.below[tighter - 1] = self.below[tighter - 1].max(depth);
        }
    }

    fn depth(&self) -> usize {
        (0..4).rev().fold(0, |tighter, level| self.lengths[level] + self.below[level].max(tighter))
    }
}

/// Refuses a statement whose syntax tree would be deeper than [`MAX_DEPTH`]. The parser limits only the nesting of
/// parentheses, and a tree that is too deep cannot even be dropped safely.
pub(crate) fn check_depth(tokens: &[TokenWithSpan]) -> Result<()> {
    use Keyword::*;
    let (mut enclosing, mut chains) = (Vec::new(), Chains::default());
    for token in tokens {
        let level = match (&token.token, keyword_of(token)) {
            (Token::LParen | Token::LBracket | Token::LBrace, _) => {
                enclosing.push(std::mem::take(&mut chains));
                None
            }
            (Token::RParen | Token::RBracket | Token::RBrace, _) => {
                let depth = std::mem::replace(&mut chains, enclosing.pop().unwrap_or_default()).depth();
                chains.below[3] = chains.below[3].max(depth);
                (token.token == Token::RBracket).then_some(3)
            }
            (Token::Comma, _) | (_, WHEN | THEN | ELSE) => {
                chains.end_below(1);
                None
            }
            (_, keyword) if is_set_operator(keyword) => Some(0),
            (Token::VerticalBarRightAngleBracket, _) | (_, JOIN) => Some(1),
            (_, AND | OR | XOR) => Some(2),
            (_, IS | IN | LIKE | ILIKE | BETWEEN | AT | DIV | COLLATE | SIMILAR | RLIKE | REGEXP | NOTNULL) => Some(3),
            (Token::Word(_) | Token::Whitespace(_) | Token::Number(..) | Token::SingleQuotedString(_), _) => None,
            (Token::Period | Token::Placeholder(_) | Token::SemiColon, _) => None,
            _ => Some(3),
        };
        if let Some(level) = level {
            chains.end_below(level);
            chains.lengths[level] += 1;
        }
        if chains.depth() > MAX_DEPTH {
            return plan_err!(
                "line {}: more than {MAX_DEPTH} operators are chained, which is the limit. Use IN (...) for many \
                 values, or group the terms with parentheses",
                token.span.start.line
            );
        }
    }
    Ok(())
}

/// Puts `SELECT *` before each query that is only `FROM t ...`. The parser takes that for a query without columns,
/// and allows no `WHERE` in it.
pub(crate) fn with_implicit_selects(tokens: Vec<TokenWithSpan>) -> Vec<TokenWithSpan> {
    use Keyword::*;
    let significant = |(_, token): &(usize, &TokenWithSpan)| !matches!(token.token, Token::Whitespace(_));
    let words: Vec<(usize, &TokenWithSpan)> = tokens.iter().enumerate().filter(significant).collect();
    let keyword_at = |index: usize| words.get(index).map_or(NoKeyword, |(_, token)| keyword_of(token));
    let may_hold_query = |first: usize| matches!(keyword_at(first), FROM | WITH | CREATE | INSERT | EXPLAIN | PREPARE);

    /// The state of the scan within one pair of parentheses.
    enum State {
        /// A `FROM` would begin a query.
        BeforeQuery,
        /// A query began with the `FROM` that has this index, and has had no `SELECT` yet.
        AfterFrom(usize),
        Other,
    }
    let initial = |may_hold_query: bool| if may_hold_query { State::BeforeQuery } else { State::Other };
    let (mut states, mut selectless) = (vec![initial(may_hold_query(0))], Vec::new());
    let mut end = |state: Option<State>| {
        selectless.extend(if let Some(State::AfterFrom(from)) = state { Some(from) } else { None })
    };
    for (index, (position, token)) in words.iter().enumerate() {
        let next = match (&token.token, keyword_of(token), states.last()) {
            (Token::LParen, ..) => initial(may_hold_query(index + 1) && keyword_at(index.wrapping_sub(1)) != TRIM),
            (Token::RParen, ..) => {
                end(states.pop());
                continue;
            }
            (_, FROM, Some(State::BeforeQuery)) => {
                states.pop();
                State::AfterFrom(*position)
            }
            (_, SELECT | DELETE | UPDATE | VALUES, _) => {
                states.pop();
                State::Other
            }
            (Token::VerticalBarRightAngleBracket, ..) => {
                end(states.pop());
                State::Other
            }
            (_, keyword, _) if is_set_operator(keyword) => {
                end(states.pop());
                let first = (index + 1..).find(|&later| !matches!(keyword_at(later), ALL | DISTINCT | BY | NAME));
                initial(first.map(keyword_at) == Some(FROM))
            }
            _ => continue,
        };
        states.push(next);
    }
    end(states.pop());
    let mut complete = Vec::with_capacity(tokens.len());
    for (position, token) in tokens.iter().enumerate() {
        if selectless.contains(&position) {
            let space = Token::Whitespace(Whitespace::Space);
            let select = [Token::make_keyword("SELECT"), space.clone(), Token::Mul, space];
            complete.extend(select.map(|added| TokenWithSpan::new(added, token.span)));
        }
        complete.push(token.clone());
    }
    complete
}

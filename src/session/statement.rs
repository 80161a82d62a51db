//! A script as statements, with its variables bound.

use datafusion::common::{DataFusionError, Result, plan_err};
use datafusion::sql::parser::{self, DFParserBuilder};
use datafusion::sql::sqlparser::dialect::GenericDialect;
use datafusion::sql::sqlparser::keywords::Keyword;
use datafusion::sql::sqlparser::parser::ParserError;
use datafusion::sql::sqlparser::tokenizer::{Token, TokenWithSpan, Tokenizer};

use super::message::message;

/// One parsed statement, for [`Session::run`](super::Session::run).
#[derive(Clone, Debug)]
pub struct Statement {
    pub(super) parsed: parser::Statement,
    line: u64,
}

impl Statement {
    /// Parses all statements of `script`, so that none runs if any is mistyped.
    ///
    /// Each `$name` becomes the one value that `variables` has for it, which may be a path: a number or a truth value
    /// if it is written like one, and else text. It is never read as SQL.
    pub fn parse_all(script: &str, variables: &[(String, String)]) -> Result<Vec<Self>> {
        let tokens = tokens(script.trim_start_matches('\u{feff}'))?;
        let statements = tokens.split_inclusive(|token| token.token == Token::SemiColon);
        let parse = |tokens: &[TokenWithSpan]| {
            let first = tokens.iter().find(|token| !matches!(token.token, Token::Whitespace(_) | Token::SemiColon))?;
            let line = first.span.start.line;
            let has_parameters = matches!(&first.token, Token::Word(word) if word.keyword == Keyword::PREPARE);
            let bound = tokens.iter().map(|token| bound(token, variables, has_parameters)).collect::<Result<Vec<_>>>();
            let parsed = bound.and_then(|tokens| {
                let parsed = DFParserBuilder::new(tokens).build()?.parse_statements();
                parsed.map_err(|error| match message(&error) {
                    cause if cause.contains(" at Line: ") || !script.trim().contains('\n') => error,
                    cause => DataFusionError::Plan(format!("line {line}: {cause}")),
                })
            });
            parsed.map(|mut parsed| parsed.pop_front().map(|parsed| Self { parsed, line })).transpose()
        };
        statements.filter_map(parse).collect()
    }

    /// Whether `text` ends with a semicolon that is in no quotes or comment, or has nothing to run.
    pub fn is_complete(text: &str) -> bool {
        match tokens(text) {
            Ok(tokens) => tokens
                .iter()
                .rfind(|token| !matches!(token.token, Token::Whitespace(_)))
                .is_none_or(|last| last.token == Token::SemiColon),
            Err(error) => !["Unterminated", "EOF"].iter().any(|sign| message(&error).contains(sign)),
        }
    }

    /// Whether it is a `COPY`.
    pub fn is_copy(&self) -> bool {
        matches!(self.parsed, parser::Statement::CopyTo(_))
    }

    /// The line of its script on which it begins.
    pub fn line(&self) -> u64 {
        self.line
    }
}

fn tokens(text: &str) -> Result<Vec<TokenWithSpan>> {
    Ok(Tokenizer::new(&GenericDialect, text).tokenize_with_location().map_err(ParserError::from)?)
}

fn bound(token: &TokenWithSpan, variables: &[(String, String)], has_parameters: bool) -> Result<TokenWithSpan> {
    let Token::Placeholder(placeholder) = &token.token else { return Ok(token.clone()) };
    let name = placeholder.trim_start_matches('$');
    match variables.iter().rfind(|(known, _)| known == name) {
        Some((_, value)) => Ok(TokenWithSpan::new(literal(value), token.span)),
        None if has_parameters || !placeholder.starts_with('$') => Ok(token.clone()),
        None => plan_err!(
            "{placeholder} on line {} has no value. Give it one, as with --var {name}=VALUE",
            token.span.start.line
        ),
    }
}

fn literal(value: &str) -> Token {
    // `00501` and `1e3` stay as they were typed.
    let is_number = match value.split_once('.') {
        Some((whole, fraction)) => {
            (whole == "-0" || is_whole(whole))
                && !fraction.is_empty()
                && fraction.bytes().all(|byte| byte.is_ascii_digit())
        }
        None => is_whole(value),
    };
    match value {
        "true" | "false" => Token::make_keyword(value),
        _ if is_number => Token::Number(value.into(), false),
        _ => Token::SingleQuotedString(value.into()),
    }
}

fn is_whole(text: &str) -> bool {
    text.parse::<i64>().is_ok_and(|number| number.to_string() == text)
}

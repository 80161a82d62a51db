//! Splits a script into statements, and binds their variables.

use datafusion::common::{DataFusionError, Result};
use datafusion::sql::parser;
use datafusion::sql::parser::DFParserBuilder;
use datafusion::sql::sqlparser::ast;
use datafusion::sql::sqlparser::dialect::GenericDialect;
use datafusion::sql::sqlparser::keywords::Keyword;
use datafusion::sql::sqlparser::parser::ParserError;
use datafusion::sql::sqlparser::tokenizer::{Token, TokenWithSpan, Tokenizer};

use super::tokens::{check_depth, keyword_of, with_implicit_selects};
use crate::common::error::UsageError;
use crate::common::message::message;

/// One parsed statement, for [`Session::run`](super::Session::run).
#[derive(Clone, Debug)]
pub struct Statement {
    pub(crate) parsed: parser::Statement,
    line: u64,
    tokens: Vec<TokenWithSpan>,
}

impl Statement {
    /// Parses all statements of `script`, so that none runs if any is mistyped.
    ///
    /// Each `$name` becomes the one value that `variables` has for it, which may be a path. The value is a number or a
    /// boolean if it is written like one, and otherwise text. It is never read as SQL.
    pub fn parse_all(script: &str, variables: &[(String, String)]) -> Result<Vec<Self>> {
        let tokens = tokens(script.trim_start_matches('\u{feff}'))?;
        let statements = tokens.split_inclusive(|token| token.token == Token::SemiColon);
        let parse = |tokens: &[TokenWithSpan]| {
            let first = tokens.iter().find(|token| !matches!(token.token, Token::Whitespace(_) | Token::SemiColon))?;
            let line = first.span.start.line;
            let keyword = keyword_of(first);
            let parsed = bound(tokens, keyword, variables).and_then(|tokens| {
                check_depth(&tokens)?;
                let tokens = with_implicit_selects(tokens);
                let parsed = DFParserBuilder::new(tokens.clone()).build()?.parse_statements();
                parsed.map(|mut parsed| parsed.pop_front().map(|parsed| Self { parsed, line, tokens })).map_err(
                    |error| {
                        let mut cause = message(&error);
                        if keyword == Keyword::COPY && cause.contains("found: (") {
                            cause += ". Write COPY's options as in STORED AS CSV OPTIONS (delimiter ';')";
                        }
                        if cause.contains("found: -") {
                            cause += ". A name with a dash in it needs double quotes";
                        }
                        let has_line = cause.contains(" at Line: ") || !script.trim().contains('\n');
                        DataFusionError::Plan(if has_line { cause } else { format!("line {line}: {cause}") })
                    },
                )
            });
            parsed.transpose()
        };
        statements.filter_map(parse).collect()
    }

    /// Returns whether `text` ends with a semicolon outside quotes and comments, or has nothing to run.
    pub fn is_complete(text: &str) -> bool {
        match tokens(text) {
            Ok(tokens) => tokens
                .iter()
                .rfind(|token| !matches!(token.token, Token::Whitespace(_)))
                .is_none_or(|last| last.token == Token::SemiColon),
            Err(error) => !["Unterminated", "EOF"].iter().any(|sign| message(&error).contains(sign)),
        }
    }

    /// Returns whether the statement is a `COPY`.
    pub fn is_copy(&self) -> bool {
        matches!(self.parsed, parser::Statement::CopyTo(_))
    }

    /// Returns a query's SQL with the values of its variables, and without comments or a semicolon. Returns `None` for
    /// any other statement.
    pub fn query_text(&self) -> Option<String> {
        let spelled = |token: &TokenWithSpan| match &token.token {
            Token::SingleQuotedString(text) => format!("'{}'", text.replace('\'', "''")),
            Token::Word(word) if word.quote_style.is_some() => format!("\"{}\"", word.value.replace('"', "\"\"")),
            Token::Number(number, _) if number.starts_with('-') => format!("({number})"),
            Token::Whitespace(_) | Token::SemiColon => " ".into(),
            other => other.to_string(),
        };
        let is_query =
            matches!(&self.parsed, parser::Statement::Statement(inner) if matches!(**inner, ast::Statement::Query(_)));
        is_query.then(|| self.tokens.iter().map(spelled).collect::<String>().trim().into())
    }

    /// Returns the line of the script on which the statement begins.
    pub fn line(&self) -> u64 {
        self.line
    }
}

fn tokens(text: &str) -> Result<Vec<TokenWithSpan>> {
    Ok(Tokenizer::new(&GenericDialect, text).tokenize_with_location().map_err(ParserError::from)?)
}

/// Returns a statement's tokens with values in place of variables. `first` is the statement's first keyword.
fn bound(tokens: &[TokenWithSpan], first: Keyword, variables: &[(String, String)]) -> Result<Vec<TokenWithSpan>> {
    let (mut tokens, mut before) = (tokens.to_vec(), Keyword::NoKeyword);
    for token in tokens.iter_mut().filter(|token| !matches!(token.token, Token::Whitespace(_))) {
        let is_target = (first, std::mem::replace(&mut before, keyword_of(token))) == (Keyword::COPY, Keyword::TO);
        let Token::Placeholder(placeholder) = &token.token else { continue };
        let (name, line) = (placeholder.trim_start_matches('$'), token.span.start.line);
        match variables.iter().rfind(|(known, _)| known == name) {
            Some((_, path)) if is_target => token.token = Token::SingleQuotedString(path.clone()),
            Some((_, value)) => token.token = literal(value),
            None if first == Keyword::PREPARE || !placeholder.starts_with('$') => {}
            None => return Err(UsageError::UnboundVariable { name: name.into(), line }.into()),
        }
    }
    Ok(tokens)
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

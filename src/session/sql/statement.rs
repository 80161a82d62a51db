//! Splits a script into statements, and binds their variables.

use arrow::datatypes::DataType;
use datafusion::common::{DataFusionError, Result, ScalarValue, plan_err};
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
        let variables =
            variables.iter().map(|(name, text)| Variable { name, text: text.clone(), tokens: vec![literal(text)] });
        Self::parse_bound(script, &Vec::from_iter(variables))
    }

    /// Does what [`parse_all`](Self::parse_all) does with values that have their own types, so that `"7"` stays text.
    pub fn parse_with_values(script: &str, values: &[(String, ScalarValue)]) -> Result<Vec<Self>> {
        let variables = values
            .iter()
            .map(|(name, value)| Ok(Variable { name, text: value.to_string(), tokens: typed_literal(value)? }));
        Self::parse_bound(script, &variables.collect::<Result<Vec<_>>>()?)
    }

    fn parse_bound(script: &str, variables: &[Variable]) -> Result<Vec<Self>> {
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
                        if first.token.to_string().eq_ignore_ascii_case("summarize") {
                            cause = "there is no SUMMARIZE. Write FROM outlier_summary(trips)".into();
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

/// A variable's value, as the path that it may stand for and as a literal.
struct Variable<'a> {
    name: &'a str,
    text: String,
    tokens: Vec<Token>,
}

/// Returns a statement's tokens with values in place of variables. `first` is the statement's first keyword.
fn bound(tokens: &[TokenWithSpan], first: Keyword, variables: &[Variable]) -> Result<Vec<TokenWithSpan>> {
    let (mut bound, mut before) = (Vec::with_capacity(tokens.len()), Keyword::NoKeyword);
    for token in tokens {
        let is_target = !matches!(token.token, Token::Whitespace(_))
            && (first, std::mem::replace(&mut before, keyword_of(token))) == (Keyword::COPY, Keyword::TO);
        let replacement = match &token.token {
            Token::Placeholder(placeholder) => {
                let (name, line) = (placeholder.trim_start_matches('$'), token.span.start.line);
                match variables.iter().rfind(|known| known.name == name) {
                    Some(path) if is_target => vec![Token::SingleQuotedString(path.text.clone())],
                    Some(value) => value.tokens.clone(),
                    None if first == Keyword::PREPARE || !placeholder.starts_with('$') => vec![token.token.clone()],
                    None => return Err(UsageError::UnboundVariable { name: name.into(), line }.into()),
                }
            }
            other => vec![other.clone()],
        };
        bound.extend(replacement.into_iter().map(|own| TokenWithSpan::new(own, token.span)));
    }
    Ok(bound)
}

fn typed_literal(value: &ScalarValue) -> Result<Vec<Token>> {
    let text = |value: &ScalarValue| {
        Ok::<_, DataFusionError>(Token::SingleQuotedString(value.cast_to(&DataType::Utf8)?.to_string()))
    };
    Ok(match value {
        _ if value.is_null() => vec![Token::make_keyword("NULL")],
        _ if value.data_type().is_nested() => {
            return plan_err!("a variable holds one value, and not a {}", value.data_type());
        }
        _ if value.data_type().is_string() => vec![text(value)?],
        ScalarValue::Binary(Some(bytes)) => {
            vec![Token::HexStringLiteral(bytes.iter().map(|byte| format!("{byte:02x}")).collect())]
        }
        ScalarValue::Boolean(_) | ScalarValue::Int64(_) => vec![literal(&value.to_string())],
        _ => {
            let data_type = Token::SingleQuotedString(value.data_type().to_string());
            vec![
                Token::make_word("arrow_cast", None),
                Token::LParen,
                text(value)?,
                Token::Comma,
                data_type,
                Token::RParen,
            ]
        }
    })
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

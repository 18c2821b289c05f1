//! Tokens are screened before sqlparser sees them, so it only ever parses the language that we
//! run, within bounds, and words such as `value`, `user` and `timestamp` stay names.

use troika_expressions::Mistake;
use troika_expressions::sqlparser::ast::{Expr, ObjectName};
use troika_expressions::sqlparser::dialect::Dialect;
use troika_expressions::sqlparser::keywords::Keyword;
use troika_expressions::sqlparser::parser::{Parser, ParserError};
use troika_expressions::sqlparser::tokenizer::{Location, Token, TokenWithSpan, Tokenizer};

const MAX_STATEMENT_BYTES: usize = 16 << 10;
/// Bounds the height of sqlparser's tree, which is dropped recursively.
const MAX_OPERATORS: usize = 512;

const OPERATORS: &[Keyword] = {
    use Keyword::*;
    &[AND, OR, NOT, IS, BETWEEN, IN, LIKE, ILIKE, REGEXP, RLIKE]
};
/// With the operators, these name a field only in double quotes.
const RESERVED: &[Keyword] = {
    use Keyword::*;
    &[NULL, TRUE, FALSE, CASE, WHEN, THEN, ELSE, END, AS, FROM, DISTINCT]
};
/// Functions with keywords among their arguments.
const SPELLED_OUT: &[Keyword] = {
    use Keyword::*;
    &[CAST, TRY_CAST, EXTRACT, SUBSTRING, TRIM]
};
/// Keywords where sqlparser expects one, and names where a value starts.
const CONTEXTUAL: &[Keyword] = {
    use Keyword::*;
    &[
        ESCAPE,
        FILTER,
        WHERE,
        OVER,
        PARTITION,
        ORDER,
        BY,
        ASC,
        DESC,
        ROWS,
        RANGE,
        UNBOUNDED,
        PRECEDING,
        FOLLOWING,
        CURRENT,
        ROW,
        FOR,
        BOTH,
        LEADING,
        TRAILING,
        INTERVAL,
        TEXT,
        VARCHAR,
        STRING,
        INTEGER,
        INT,
        BIGINT,
        DOUBLE,
        PRECISION,
        FLOAT,
        REAL,
        BOOLEAN,
        BOOL,
        TIMESTAMP,
        JSON,
        YEAR,
        MONTH,
        WEEK,
        WEEKS,
        DAY,
        DAYS,
        HOUR,
        HOURS,
        MINUTE,
        MINUTES,
        SECOND,
        SECONDS,
        MILLISECOND,
        MILLISECONDS,
        DOW,
        DOY,
        EPOCH,
    ]
};

#[derive(Debug)]
pub(super) struct Pipeline;

impl Dialect for Pipeline {
    fn is_identifier_start(&self, char: char) -> bool {
        char.is_alphabetic() || char == '_'
    }

    fn is_identifier_part(&self, char: char) -> bool {
        char.is_alphanumeric() || char == '_'
    }

    fn is_delimited_identifier_start(&self, char: char) -> bool {
        char == '"'
    }

    fn supports_filter_during_aggregation(&self) -> bool {
        true
    }

    fn supports_comma_separated_trim(&self) -> bool {
        true
    }

    fn is_reserved_for_identifier(&self, keyword: Keyword) -> bool {
        keyword != Keyword::NoKeyword
    }

    fn parse_prefix(&self, parser: &mut Parser) -> Option<Result<Expr, ParserError>> {
        use Keyword::{CASE, FALSE, INTERVAL, NOT, NULL, TRUE};
        let (next, after) = (parser.peek_token_ref(), &parser.peek_nth_token_ref(1).token);
        let Token::Word(word) = &next.token else { return None };
        let is_call = *after == Token::LParen;
        match word.keyword {
            NOT | NULL | TRUE | FALSE | CASE => return None,
            INTERVAL if matches!(after, Token::SingleQuotedString(_) | Token::Number(..)) => {
                return None;
            }
            keyword if is_call && SPELLED_OUT.contains(&keyword) => return None,
            keyword if OPERATORS.contains(&keyword) || RESERVED.contains(&keyword) => {
                return Some(parser.expected_ref("a name or a value", next));
            }
            _ => {}
        }
        let mut name = word.to_ident(next.span);
        parser.advance_token();
        if !is_call {
            return Some(Ok(Expr::Identifier(name)));
        }
        name.value.make_ascii_lowercase();
        Some(parser.parse_function(ObjectName::from(vec![name])))
    }
}

pub(super) fn tokenize(sql: &str) -> Result<Vec<TokenWithSpan>, Mistake> {
    if sql.len() > MAX_STATEMENT_BYTES {
        let cause = format!("a statement may be at most {MAX_STATEMENT_BYTES} bytes long");
        return Err(Mistake::at(Location::new(1, 1), cause));
    }
    let mut tokens = Tokenizer::new(&Pipeline, sql)
        .tokenize_with_location()
        .map_err(|error| Mistake::at(error.location, error.message))?;
    tokens.retain(|token| !matches!(token.token, Token::Whitespace(_)));

    let mut operators = 0;
    for index in 0..tokens.len() {
        let (earlier, rest) = tokens.split_at_mut(index);
        let Some((TokenWithSpan { token, span }, later)) = rest.split_first_mut() else { break };
        let is_operator = screen(earlier.last().map(|token| &token.token), token, later);
        operators += usize::from(is_operator.map_err(|cause| Mistake::at(span.start, cause))?);
        if operators > MAX_OPERATORS {
            let cause = format!("a statement may have at most {MAX_OPERATORS} operators");
            return Err(Mistake::at(span.start, cause));
        }
    }
    Ok(tokens)
}

/// Whether `token` is an operator, or why it is refused.
fn screen(
    previous: Option<&Token>,
    token: &mut Token,
    later: &[TokenWithSpan],
) -> Result<bool, String> {
    use Token::*;
    let ahead = |count: usize| later.get(count).map_or(&EOF, |token| &token.token);
    match token {
        Number(..) | SingleQuotedString(_) | LParen | RParen | RBracket | Comma | SemiColon => {
            Ok(false)
        }
        Eq | Neq | Lt | LtEq | Gt | GtEq | Plus | Minus | Mul | Div | Mod => Ok(true),
        StringConcat | DoubleColon | LBracket => Ok(true),
        Period if matches!(ahead(0), Word(_)) && *ahead(1) != LParen => Ok(true),
        Period => Err("expected the name of a field after the dot".into()),
        DoubleEq => Err("equality is written =".into()),
        Word(word) if word.keyword == Keyword::SELECT && previous == Some(&LParen) => {
            Err("subqueries are not supported: chain two pipelines instead".into())
        }
        Word(word) => {
            let mut known = [OPERATORS, RESERVED, SPELLED_OUT, CONTEXTUAL].into_iter().flatten();
            if previous == Some(&Period) || !known.any(|keyword| *keyword == word.keyword) {
                word.keyword = Keyword::NoKeyword;
            }
            Ok(OPERATORS.contains(&word.keyword))
        }
        _ => Err(format!("{:?} is not supported", token.to_string())),
    }
}

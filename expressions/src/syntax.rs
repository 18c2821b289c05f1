//! From text to sqlparser's tree.
//!
//! Tokens are screened first, so the parser only ever sees the small language that we evaluate,
//! and any word that is not one of its keywords (`user`, `date`, `order`) is a plain name.

use sqlparser::ast::Expr;
use sqlparser::dialect::Dialect;
use sqlparser::keywords::Keyword;
use sqlparser::parser::{Parser, ParserError};
use sqlparser::tokenizer::{Location, Token, TokenWithSpan, Tokenizer, Whitespace, Word};

use crate::error::Mistake;

/// Room for an `IN` list of several hundred ids.
const MAX_SOURCE_BYTES: usize = 16 << 10;
/// Bounds the work per message, and the height of sqlparser's tree, which is dropped recursively.
const MAX_OPERATORS: usize = 512;
/// Unoptimised, each level takes sqlparser tens of kilobytes of stack.
const MAX_NESTING: usize = 24;

#[derive(Debug)]
struct Selector;

impl Dialect for Selector {
    fn is_identifier_start(&self, char: char) -> bool {
        char.is_alphabetic() || matches!(char, '_' | '$')
    }

    fn is_identifier_part(&self, char: char) -> bool {
        char.is_alphanumeric() || matches!(char, '_' | '$' | '.')
    }

    fn is_delimited_identifier_start(&self, char: char) -> bool {
        char == '"'
    }

    /// Left alone, sqlparser takes a keyword that is out of place for a name.
    fn parse_prefix(&self, parser: &mut Parser) -> Option<Result<Expr, ParserError>> {
        use Keyword::{FALSE, NOT, NULL, NoKeyword, TRUE};
        let next = parser.peek_token_ref();
        let Token::Word(word) = &next.token else { return None };
        let starts_a_value = matches!(word.keyword, NoKeyword | NOT | NULL | TRUE | FALSE);
        (!starts_a_value).then(|| parser.expected_ref("a name or a value", next))
    }

    fn is_reserved_for_identifier(&self, keyword: Keyword) -> bool {
        keyword != Keyword::NoKeyword
    }
}

pub(crate) fn parse(source: &str) -> Result<Expr, Mistake> {
    if source.len() > MAX_SOURCE_BYTES {
        let cause = format!("an expression may be at most {MAX_SOURCE_BYTES} bytes long");
        return Err(Mistake::at(Location::new(1, 1), cause));
    }
    let mut tokens = Tokenizer::new(&Selector, source)
        .tokenize_with_location()
        .map_err(|error| Mistake::at(error.location, error.message))?;
    tokens.retain(|token| {
        use Whitespace::{Newline, Space, Tab};
        !matches!(token.token, Token::Whitespace(Space | Newline | Tab))
    });
    screen(&mut tokens)?;

    let mut parser =
        Parser::new(&Selector).with_recursion_limit(MAX_NESTING).with_tokens_with_locations(tokens);
    let tree = parser.parse_expr();
    let next = parser.peek_token_ref();
    match tree {
        Ok(tree) if next.token == Token::EOF => Ok(tree),
        Ok(_) => Err(Mistake::at(next.span.start, "expected an operator or the end")),
        Err(error) => Err(Mistake::from_parser(error, next.span.start, MAX_NESTING)),
    }
}

fn screen(tokens: &mut [TokenWithSpan]) -> Result<(), Mistake> {
    let mut operators = 0;
    let mut after_name = false;
    for TokenWithSpan { token, span } in tokens {
        let refuse = |cause: String| Err(Mistake::at(span.start, cause));
        let follows_name = std::mem::take(&mut after_name);
        match token {
            Token::LParen if follows_name => return refuse("functions are not supported".into()),
            Token::Number(..) | Token::SingleQuotedString(_) => {}
            Token::LParen | Token::RParen | Token::Comma => {}
            Token::Eq | Token::Neq | Token::Lt | Token::LtEq | Token::Gt | Token::GtEq => {
                operators += 1;
            }
            Token::Plus | Token::Minus | Token::Mul | Token::Div | Token::Mod => operators += 1,
            Token::Word(word) => match word.keyword {
                Keyword::AND | Keyword::OR | Keyword::NOT | Keyword::IS => operators += 1,
                Keyword::BETWEEN | Keyword::IN | Keyword::LIKE => operators += 1,
                Keyword::ESCAPE | Keyword::NULL | Keyword::TRUE | Keyword::FALSE => {}
                _ => {
                    let value = std::mem::take(&mut word.value);
                    *word = Word { value, quote_style: Some('"'), keyword: Keyword::NoKeyword };
                    after_name = true;
                }
            },
            Token::Whitespace(_) => return refuse("comments are not supported".into()),
            Token::DoubleEq => return refuse("equality is written =".into()),
            _ => return refuse(format!("{:?} is not supported", token.to_string())),
        }
        if operators > MAX_OPERATORS {
            return refuse(format!("an expression may have at most {MAX_OPERATORS} operators"));
        }
    }
    Ok(())
}

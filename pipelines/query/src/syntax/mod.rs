//! From text to a statement. sqlparser parses the expressions; the clauses around them are read
//! here, one by one, so a clause that we cannot run is an error and is never ignored.

mod tokens;

use std::collections::HashSet;

use troika_expressions::Mistake;
use troika_expressions::sqlparser::ast::{Expr, Ident};
use troika_expressions::sqlparser::parser::Parser;
use troika_expressions::sqlparser::tokenizer::{Location, Token, TokenWithSpan};

/// Unoptimised, each level takes sqlparser tens of kilobytes of stack.
const MAX_NESTING: usize = 24;

pub(crate) struct Statement {
    pub sink: Place,
    /// Where the `*` is, if there is one.
    pub star: Option<Location>,
    pub items: Vec<Item>,
    /// The names that the select list reads, as opposed to those that it gives.
    pub names_read: HashSet<String>,
    pub source: Place,
    /// In per cent.
    pub sample: Option<Expr>,
    pub unnest: Option<(Expr, Ident)>,
    pub filter: Option<Expr>,
    pub group_by: Vec<Expr>,
    pub having: Option<Expr>,
    pub ranking: Option<Ranking>,
    pub options: Vec<(Ident, Expr)>,
}

/// A source or a sink: `"name"` or `kind."name"`.
pub(crate) struct Place {
    pub kind: Option<Ident>,
    pub name: Ident,
}

pub(crate) struct Item {
    pub value: Expr,
    pub alias: Option<Ident>,
    /// The words in it, lowercased, with `(` after those that are called.
    pub words: Vec<String>,
}

pub(crate) struct Ranking {
    /// Each with whether it is descending.
    pub order: Vec<(Expr, bool)>,
    pub limit: Expr,
}

pub(crate) fn parse(sql: &str) -> Result<Statement, Mistake> {
    let tokens = tokens::tokenize(sql)?;
    let parser = Parser::new(&tokens::Pipeline)
        .with_recursion_limit(MAX_NESTING)
        .with_tokens_with_locations(tokens.clone());
    Clauses { parser, tokens, names_read: HashSet::new() }.statement()
}

struct Clauses {
    parser: Parser<'static>,
    tokens: Vec<TokenWithSpan>,
    names_read: HashSet<String>,
}

impl Clauses {
    fn statement(mut self) -> Result<Statement, Mistake> {
        self.expect("INSERT INTO")?;
        let sink = self.place()?;
        self.expect("SELECT")?;
        let mut star = None;
        let items = self.list(|this| this.item(&mut star))?.into_iter().flatten().collect();
        self.expect("FROM")?;
        let statement = Statement {
            sink,
            star,
            items,
            names_read: std::mem::take(&mut self.names_read),
            source: self.place()?,
            sample: self.clause("TABLESAMPLE", Self::sample)?,
            unnest: match self.clause(",", Self::unnest)? {
                None => self.clause("CROSS JOIN", Self::unnest)?,
                unnest => unnest,
            },
            filter: self.clause("WHERE", Self::expression)?,
            group_by: self
                .clause("GROUP BY", |this| this.list(Self::expression))?
                .unwrap_or_default(),
            having: self.clause("HAVING", Self::expression)?,
            ranking: self.clause("ORDER BY", Self::ranking)?,
            options: self.clause("WITH", Self::options)?.unwrap_or_default(),
        };
        self.take(";");
        self.end().map(|()| statement)
    }

    fn end(&mut self) -> Result<(), Mistake> {
        let cause = match self.parser.peek_token_ref().to_string().to_uppercase().as_str() {
            _ if self.parser.peek_token_ref().token == Token::EOF => return Ok(()),
            "JOIN" | "LEFT" | "INNER" | "RIGHT" | "FULL" => {
                "joins are not supported: use lookup, lookup_ip or retained"
            }
            "LIMIT" => "LIMIT needs ORDER BY",
            _ => return Err(self.expected("the next clause or the end")),
        };
        Err(Mistake::at(self.here(), cause))
    }

    fn place(&mut self) -> Result<Place, Mistake> {
        let kind = match self.parser.peek_nth_token_ref(1).token {
            Token::Period => Some(self.name().and_then(|kind| self.expect(".").map(|()| kind))?),
            _ => None,
        };
        match &self.parser.peek_token_ref().token {
            Token::Word(word) if kind.is_some() || word.quote_style.is_some() => {
                Ok(Place { kind, name: self.name()? })
            }
            _ => Err(self.expected("a topic in double quotes, queue.\"name\" or stream.\"name\"")),
        }
    }

    fn item(&mut self, star: &mut Option<Location>) -> Result<Option<Item>, Mistake> {
        let location = self.here();
        if star.is_none() && self.take("*") {
            *star = Some(location);
            return Ok(None);
        }
        let first = self.parser.index();
        let value = self.expression()?;
        let mut words = Vec::new();
        for index in first..self.parser.index().min(self.tokens.len()) {
            let Token::Word(word) = &self.tokens[index].token else { continue };
            if self.tokens.get(index + 1).is_some_and(|next| next.token == Token::LParen) {
                words.push(word.value.to_lowercase() + "(");
            } else if self.tokens[index - 1].token != Token::Period {
                words.push(word.value.to_lowercase());
                self.names_read.insert(word.value.clone());
            }
        }
        let is_named = self.take("AS")
            || matches!(self.parser.peek_token_ref().token, Token::Word(_)) && !self.is_at("FROM");
        Ok(Some(Item { value, alias: is_named.then(|| self.name()).transpose()?, words }))
    }

    fn sample(&mut self) -> Result<Expr, Mistake> {
        self.take("BERNOULLI");
        self.expect("(")?;
        let percent = self.expression()?;
        self.take("PERCENT");
        self.expect(")").map(|()| percent)
    }

    fn unnest(&mut self) -> Result<(Expr, Ident), Mistake> {
        self.expect("UNNEST (")?;
        let array = self.expression()?;
        self.expect(") AS")?;
        let mut name = self.name()?;
        // The standard names a table, then its column.
        if self.take("(") {
            name = self.name()?;
            self.expect(")")?;
        }
        Ok((array, name))
    }

    fn ranking(&mut self) -> Result<Ranking, Mistake> {
        let order =
            self.list(|this| Ok((this.expression()?, !this.take("ASC") && this.take("DESC"))))?;
        self.expect("LIMIT")?;
        Ok(Ranking { order, limit: self.expression()? })
    }

    fn options(&mut self) -> Result<Vec<(Ident, Expr)>, Mistake> {
        self.expect("(")?;
        let options = self.list(|this| {
            let name = this.name()?;
            this.expect("=")?;
            Ok((name, this.expression()?))
        })?;
        self.expect(")").map(|()| options)
    }

    fn expression(&mut self) -> Result<Expr, Mistake> {
        self.parser
            .parse_expr()
            .map_err(|error| Mistake::from_parser(error, self.here(), MAX_NESTING))
    }

    fn name(&mut self) -> Result<Ident, Mistake> {
        let next = self.parser.peek_token_ref();
        let Token::Word(word) = &next.token else { return Err(self.expected("a name")) };
        let name = word.to_ident(next.span);
        self.parser.advance_token();
        Ok(name)
    }

    fn list<T>(
        &mut self,
        mut element: impl FnMut(&mut Self) -> Result<T, Mistake>,
    ) -> Result<Vec<T>, Mistake> {
        let mut list = vec![element(self)?];
        while self.take(",") {
            list.push(element(self)?);
        }
        Ok(list)
    }

    fn clause<T>(
        &mut self,
        opening: &str,
        rest: impl FnOnce(&mut Self) -> Result<T, Mistake>,
    ) -> Result<Option<T>, Mistake> {
        if !self.is_at(opening.split(' ').next().unwrap_or(opening)) {
            return Ok(None);
        }
        self.expect(opening)?;
        rest(self).map(Some)
    }

    fn expect(&mut self, words: &str) -> Result<(), Mistake> {
        match words.split(' ').find(|word| !self.take(word)) {
            Some(missing) => Err(self.expected(missing)),
            None => Ok(()),
        }
    }

    fn take(&mut self, word: &str) -> bool {
        self.is_at(word).then(|| self.parser.advance_token()).is_some()
    }

    fn is_at(&self, word: &str) -> bool {
        self.parser.peek_token_ref().to_string().eq_ignore_ascii_case(word)
    }

    fn here(&self) -> Location {
        self.parser.peek_token_ref().span.start
    }

    fn expected(&self, what: &str) -> Mistake {
        let cause = match &self.parser.peek_token_ref().token {
            Token::EOF => format!("expected {what}, found the end"),
            found => format!("expected {what}, found {found}"),
        };
        Mistake::at(self.here(), cause)
    }
}

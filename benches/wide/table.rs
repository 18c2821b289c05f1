//! The report, in Markdown.

use anyhow::Result;
use troika_bench_support::Broker;

use crate::figure::Figure;
use crate::rows::Row;

/// Short runs and colder caches explain this much more cost for each piece of work.
const TOLERATED_GROWTH: f64 = 1.5;

/// One row on one broker, at both sizes.
pub struct Outcome {
    pub row: &'static Row,
    pub broker: Broker,
    pub sizes: [u64; 2],
    pub figures: [Result<Vec<Figure>>; 2],
}

impl Outcome {
    /// Its n-th figure at each size, unless that run failed.
    fn figure(&self, index: usize) -> [Option<Figure>; 2] {
        self.figures.each_ref().map(|figures| figures.as_ref().ok()?.get(index).copied())
    }
}

pub fn print(rows: &[&Row], outcomes: &[Outcome]) {
    println!(
        "\n| Row | Usual size | Broker | Usual | Ten times | Cost of a piece | Troika's lead, usual | Ten times |"
    );
    println!("|---|---|---|--:|--:|--:|--:|--:|");
    let mut findings = Vec::new();
    for row in rows {
        let own: Vec<_> = outcomes.iter().filter(|outcome| outcome.row.name == row.name).collect();
        let measured = own.iter().flat_map(|outcome| &outcome.figures).flatten().next();
        let names = measured.map_or(vec![""], |all| all.iter().map(|figure| figure.name).collect());
        for (index, name) in names.into_iter().enumerate() {
            let title = format!("`{}`{}{name}", row.name, if name.is_empty() { "" } else { ", " });
            findings.extend(print_figure(&title, index, &own));
        }
    }
    let failures =
        outcomes.iter().flat_map(|outcome| &outcome.figures).filter_map(|it| it.as_ref().err());
    println!();
    for line in findings.into_iter().chain(failures.map(|error| format!("Failed: {error:#}"))) {
        println!("- {line}");
    }
}

/// Prints a line for each broker, and gives what calls for a closer look.
fn print_figure(title: &str, index: usize, outcomes: &[&Outcome]) -> Vec<String> {
    let troika = outcomes.iter().find(|outcome| outcome.broker == Broker::Troika);
    let troika = troika.map(|outcome| outcome.figure(index)).unwrap_or_default();
    let lead = |one: Option<Figure>, other: Option<Figure>| one?.lead_over(other?);
    let mut findings = Vec::new();
    for outcome @ Outcome { row, broker, sizes, .. } in outcomes {
        let (figures, grows, is_peer) =
            (outcome.figure(index), row.grows, *broker != Broker::Troika);
        let growth = figures[0].zip(figures[1]).and_then(|(usual, large)| usual.growth_to(large));
        let leads = [0, 1].map(|size| lead(troika[size], figures[size]).filter(|_| is_peer));
        let [usual, large] = figures.map(|it| it.map_or("failed".into(), |it| it.to_string()));
        let ratios = [growth, leads[0], leads[1]]
            .map(|ratio| ratio.map_or_else(String::new, |ratio| format!("{ratio:.2}×")));
        let ratios = ratios.join(" | ");
        println!("| {title} | {} {grows} | {broker} | {usual} | {large} | {ratios} |", sizes[0]);
        if let Some(growth) = growth.filter(|&growth| growth > TOLERATED_GROWTH && !is_peer) {
            findings
                .push(format!("{title}: at ten times the {grows}, a piece costs {growth:.1}×."));
        }
        for (size, lead) in sizes.iter().zip(leads) {
            if lead.is_some_and(|lead| lead < 1.0) {
                findings.push(format!("{title}: {broker} is ahead at {size} {grows}."));
            }
        }
    }
    findings
}

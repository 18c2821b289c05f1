//! The report, in Markdown.

use anyhow::Result;
use troika_bench_support::Broker;

use crate::rows::{Load, Row};

/// Short runs and colder caches explain this much more cost for each piece of work.
const TOLERATED_GROWTH: f64 = 1.5;

/// One row on one broker, at both sizes.
pub struct Outcome {
    pub row: &'static Row,
    pub broker: Broker,
    pub sizes: [u64; 2],
    pub rates: [Result<f64>; 2],
}

impl Outcome {
    fn rate(&self, index: usize) -> Option<f64> {
        self.rates[index].as_ref().ok().copied()
    }

    /// What a piece of work costs at the larger size, over what it costs at the usual one.
    fn growth(&self) -> Option<f64> {
        let work = if matches!(self.row.load, Load::Bodies(_)) { 10.0 } else { 1.0 };
        Some(self.rate(0)? / self.rate(1)? / work)
    }
}

pub fn print(rows: &[&Row], outcomes: &[Outcome]) {
    println!(
        "\n| Row | Usual size | Broker | Usual | Ten times | Cost of a piece | Troika's lead, usual | Ten times |"
    );
    println!("|---|---|---|--:|--:|--:|--:|--:|");
    let mut findings = Vec::new();
    for Row { name, grows, .. } in rows {
        let own: Vec<_> = outcomes.iter().filter(|outcome| outcome.row.name == *name).collect();
        let troika = own.iter().find(|outcome| outcome.broker == Broker::Troika);
        if let Some(growth) = troika.and_then(|it| it.growth()).filter(|&it| it > TOLERATED_GROWTH)
        {
            findings
                .push(format!("`{name}`: at ten times the {grows}, a piece costs {growth:.1}×."));
        }
        for outcome @ Outcome { broker, sizes, .. } in &own {
            let peer = Some(outcome).filter(|_| *broker != Broker::Troika);
            let leads = [0, 1].map(|index| Some(troika?.rate(index)? / peer?.rate(index)?));
            let [usual, large] =
                [0, 1].map(|index| outcome.rate(index).map_or("failed".into(), spell_rate));
            let [growth, usual_lead, large_lead] = [outcome.growth(), leads[0], leads[1]]
                .map(|ratio| ratio.map_or_else(String::new, |ratio| format!("{ratio:.2}×")));
            println!(
                "| `{name}` | {} {grows} | {broker} | {usual} | {large} | {growth} | {usual_lead} | {large_lead} |",
                sizes[0]
            );
            for (size, _) in
                sizes.iter().zip(leads).filter(|(_, lead)| lead.is_some_and(|it| it < 1.0))
            {
                findings.push(format!("`{name}`: {broker} is ahead at {size} {grows}."));
            }
        }
    }
    let failures =
        outcomes.iter().flat_map(|outcome| &outcome.rates).filter_map(|it| it.as_ref().err());
    println!();
    for line in findings.into_iter().chain(failures.map(|error| format!("Failed: {error:#}"))) {
        println!("- {line}");
    }
}

fn spell_rate(rate: f64) -> String {
    match rate {
        1e6.. => format!("{:.2} M/s", rate / 1e6),
        1e3.. => format!("{:.1} k/s", rate / 1e3),
        _ => format!("{rate:.0} /s"),
    }
}

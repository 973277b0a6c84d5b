//! Sorts operations, and joins those that must commit together.

use std::cmp::Reverse;
use std::collections::{BTreeSet, BinaryHeap, HashMap};

use petgraph::algo::kosaraju_scc;
use petgraph::graph::DiGraph;

use super::operation::Operation;
use crate::model::{Key, Kind, Need};

const SKIP_BODY_CHECKS: &str = "SET check_function_bodies = false";

/// The first must run before the second.
type Edge = (usize, usize);

/// Fails with the objects that stand in a circle.
pub fn steps(operations: &[Operation], is_first: bool) -> Result<Vec<Vec<String>>, BTreeSet<Key>> {
    let (firm, wished) = (firm_edges(operations), wished_edges(operations));
    let circles =
        components(operations.len(), &firm).into_iter().filter(|component| component.len() > 1);
    let in_circles: BTreeSet<_> =
        circles.flatten().map(|place| operations[place].subject.clone()).collect();
    if !in_circles.is_empty() {
        return Err(in_circles);
    }
    let order = sorted(operations.len(), &firm, &wished, |place| operations[place].rank());
    let position = positions(&order);

    // A bond closes a circle around all that must run between its operations.
    let mut groups = components(operations.len(), &[firm.clone(), bond_edges(operations)].concat());
    groups.iter_mut().for_each(|group| group.sort_by_key(|place| position[*place]));
    let mut group_of = vec![0; operations.len()];
    for (number, group) in groups.iter().enumerate() {
        group.iter().for_each(|place| group_of[*place] = number);
    }
    let between_groups = |edges: &[Edge]| {
        edges
            .iter()
            .map(|(a, b)| (group_of[*a], group_of[*b]))
            .filter(|(a, b)| a != b)
            .collect::<Vec<_>>()
    };
    let group_order =
        sorted(groups.len(), &between_groups(&firm), &between_groups(&wished), |number| {
            position[groups[number][0]]
        });

    let position = positions(
        &group_order.iter().flat_map(|number| groups[*number].clone()).collect::<Vec<_>>(),
    );
    // An adopted routine may name what is long gone.
    let is_unchecked = |operation: &Operation| {
        operation.is_unchecked || (is_first && !operation.mentions.is_empty())
    };
    let skips_checks = operations.iter().any(is_unchecked)
        || wished.iter().any(|(a, b)| position[*a] > position[*b]);
    let mut steps = Vec::from_iter(skips_checks.then(|| vec![SKIP_BODY_CHECKS.to_owned()]));
    for number in group_order {
        let mut group: Vec<_> = groups[number].iter().map(|place| &operations[*place]).collect();
        group.retain(|operation| operation.steps.iter().any(|step| !step.is_empty()));
        match group[..] {
            [only] => steps.extend(only.steps.iter().cloned()),
            _ => steps.push(
                group
                    .iter()
                    .flat_map(|operation| {
                        operation.plain.clone().unwrap_or_else(|| operation.steps.concat())
                    })
                    .collect(),
            ),
        }
    }
    steps.retain(|step| !step.is_empty());
    Ok(steps)
}

fn positions(order: &[usize]) -> Vec<usize> {
    let mut position = vec![0; order.len()];
    order.iter().enumerate().for_each(|(at, place)| position[*place] = at);
    position
}

fn by_need<'a>(
    operations: &'a [Operation],
    list: impl Fn(&'a Operation) -> &'a [Need],
) -> HashMap<&'a Need, Vec<usize>> {
    let mut places = HashMap::<_, Vec<_>>::new();
    for (place, operation) in operations.iter().enumerate() {
        list(operation).iter().for_each(|need| places.entry(need).or_default().push(place));
    }
    places
}

fn firm_edges(operations: &[Operation]) -> Vec<Edge> {
    let offered = by_need(operations, |operation| &operation.offers);
    let released = by_need(operations, |operation| &operation.releases);
    let removed = by_need(operations, |operation| &operation.removes);
    let mut edges = Vec::new();
    for (place, operation) in operations.iter().enumerate() {
        // A new unique index is built before the old one goes.
        let replaces = operation.offers.iter().filter(|need| !matches!(need, Need::Unique(..)));
        let before = (operation.needs.iter().filter_map(|need| offered.get(need)))
            .chain(operation.needs.iter().chain(replaces).filter_map(|need| removed.get(need)))
            .chain(
                operation
                    .removes
                    .iter()
                    .chain(&operation.outlasts)
                    .filter_map(|need| released.get(need)),
            );
        edges
            .extend(before.flatten().filter(|other| **other != place).map(|other| (*other, place)));
    }
    edges.sort_unstable();
    edges.dedup();
    edges
}

/// A routine follows what its body names, where it can.
fn wished_edges(operations: &[Operation]) -> Vec<Edge> {
    let mut makers = HashMap::<&str, BTreeSet<usize>>::new();
    if operations.iter().any(|operation| !operation.mentions.is_empty()) {
        for (place, operation) in operations.iter().enumerate() {
            let is_named = |need: &&Need| {
                matches!(
                    need,
                    Need::Column(..)
                        | Need::Object(Kind::Table | Kind::Type | Kind::Function | Kind::Schema, _)
                )
            };
            operation
                .offers
                .iter()
                .filter(is_named)
                .for_each(|need| _ = makers.entry(&need.name().name).or_default().insert(place));
        }
    }
    let edges = operations.iter().enumerate().flat_map(|(place, operation)| {
        let before =
            operation.mentions.iter().filter_map(|word| makers.get(word.as_str())).flatten();
        before.filter(move |other| **other != place).map(move |other| (*other, place))
    });
    edges.collect()
}

fn bond_edges(operations: &[Operation]) -> Vec<Edge> {
    let (mut first, mut edges) = (HashMap::new(), Vec::new());
    for (place, operation) in operations.iter().enumerate() {
        for bond in &operation.bonds {
            let other = *first.entry(bond).or_insert(place);
            edges.extend([(other, place), (place, other)]);
        }
    }
    edges
}

fn components(count: usize, edges: &[Edge]) -> Vec<Vec<usize>> {
    let mut graph = DiGraph::<(), (), usize>::with_capacity(count, edges.len());
    let nodes: Vec<_> = (0..count).map(|_| graph.add_node(())).collect();
    edges.iter().for_each(|(a, b)| _ = graph.add_edge(nodes[*a], nodes[*b], ()));
    kosaraju_scc(&graph)
        .into_iter()
        .map(|component| component.into_iter().map(|node| node.index()).collect())
        .collect()
}

/// Keeps every firm edge, and a wished one unless nothing else can run. Ties go by rank.
fn sorted<R: Ord>(
    count: usize,
    firm: &[Edge],
    wished: &[Edge],
    rank: impl Fn(usize) -> R,
) -> Vec<usize> {
    let (mut followers, mut waits) = (vec![Vec::new(); count], vec![[0_usize; 2]; count]);
    for (strength, edges) in [firm, wished].into_iter().enumerate() {
        for (before, after) in edges {
            followers[*before].push((*after, strength));
            waits[*after][strength] += 1;
        }
    }
    let entry = |place: usize, waits: &[[usize; 2]]| {
        (waits[place][0] == 0).then(|| Reverse((waits[place][1] > 0, rank(place), place)))
    };
    let mut ready: BinaryHeap<_> = (0..count).filter_map(|place| entry(place, &waits)).collect();
    let (mut order, mut is_done) = (Vec::with_capacity(count), vec![false; count]);
    while let Some(Reverse((_, _, place))) = ready.pop() {
        if std::mem::replace(&mut is_done[place], true) {
            continue;
        }
        order.push(place);
        for (follower, strength) in &followers[place] {
            waits[*follower][*strength] -= 1;
            ready.extend(entry(*follower, &waits).filter(|_| waits[*follower][*strength] == 0));
        }
    }
    order
}

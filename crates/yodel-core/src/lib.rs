//! The vocabulary of yodel: objects, steps, migrations, config and the dialect traits.

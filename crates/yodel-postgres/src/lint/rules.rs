//! The schema rules.

yodel_core::lint_rules! {
    UNREADABLE = "SQLPG001", Error, Fixed,
        "A schema file cannot be read",
        "Its DDL does not parse, or does not fit the rest, so no migration can be written.",
        "Correct the statement.";
    DECLARED_TWICE = "SQL101", Error, Fixed,
        "One object is declared twice",
        "The server would refuse the second CREATE.",
        "Keep one declaration, or write the second with IF NOT EXISTS or OR REPLACE.";
    FORBIDDEN_EXTENSION = "SQLPG004", Error, Silenced,
        "The hosting provider does not allow an extension",
        "CREATE EXTENSION works on a local server and fails in production.",
        "Do without it, or correct `lint.provider`.";
    NO_KEY = "SQLPG101", Warning, Silenced,
        "A table has no primary key",
        "Rows can repeat, and logical replication refuses updates and deletes.",
        "Add a primary key, or a unique key on NOT NULL columns.";
    UNINDEXED_FOREIGN_KEY = "SQLPG102", Warning, Silenced,
        "No index starts with a foreign key's columns",
        "Each delete from the referenced table reads all of this one.",
        "Add an index that starts with those columns.";
    SERIAL = "SQLPG103", Warning, Silenced,
        "A column is a serial",
        "Its sequence needs grants of its own, and an explicit value collides with it later.",
        "Use GENERATED ALWAYS AS IDENTITY.";
    TIMESTAMP = "SQLPG104", Warning, Silenced,
        "A column is a timestamp without a time zone",
        "Sessions in different zones store different values for one moment.",
        "Use timestamptz.";
    JSON = "SQLPG105", Warning, Silenced,
        "A column is json",
        "It is parsed at every use, and has no equality for DISTINCT or an index.",
        "Use jsonb.";
    CHAR = "SQLPG106", Warning, Silenced,
        "A column is char(n)",
        "Values are padded with spaces, which some operations ignore and others do not.",
        "Use text, with a check if the length matters.";
    MONEY = "SQLPG107", Warning, Silenced,
        "A column is money",
        "Its meaning follows the server's lc_monetary, and it holds no fraction of a cent.",
        "Use numeric.";
    ROUND_LENGTH = "SQLPG108", Warning, Silenced,
        "A varchar has a habitual length, such as 255",
        "The limit saves no space, and a longer value fails.",
        "Use text, unless the limit is a real rule.";
    REPEATED_INDEX = "SQLPG109", Warning, Silenced,
        "An index repeats a key or another index",
        "Every write maintains both.",
        "Drop one.";
    PREFIX_INDEX = "SQLPG110", Warning, Silenced,
        "A wider btree index starts with another's columns",
        "The wider one serves the same queries, and every write maintains both.",
        "Drop the narrower index.";
    UNKEYED_MATERIALIZED_VIEW = "SQLPG111", Warning, Silenced,
        "A materialized view has no unique index",
        "It cannot be refreshed CONCURRENTLY, so each refresh blocks its readers.",
        "Add a unique index on plain columns.";
    SENSITIVE_COLUMN = "SQLPG112", Warning, Silenced,
        "A column looks like a secret or personal data, and has no comment",
        "Those who copy or expose the table are not told what it holds.",
        "Say in a COMMENT on the column or its table what it holds and how it is protected.";
    IN_PUBLIC = "SQLPG113", Warning, Silenced,
        "An object is in public, although other schemas are declared",
        "A name whose schema was forgotten lands there, outside that schema's grants.",
        "Qualify its name.";
    STORAGE_PARAMETER = "SQLPG114", Error, Silenced,
        "A storage parameter is not valid for the object or the version",
        "The server refuses the statement.",
        "Correct its name or value.";
    TOO_NEW = "SQLPG115", Warning, Silenced,
        "A feature is newer than `lint.postgres_version`",
        "That version refuses the statement.",
        "Do without it, or upgrade first.";
    REMOVED_EXTENSION = "SQLPG116", Error, Silenced,
        "An extension was removed from PostgreSQL",
        "CREATE EXTENSION fails on that version and later ones.",
        "Do without it.";
    DEFINER_VIEW = "SQLPG117", Warning, Silenced,
        "A view lacks security_invoker",
        "It reads with its owner's rights, past the row security of whoever queries it.",
        "Add WITH (security_invoker = true), or set it to false if that is meant.";
    INHERITS = "SQLPG118", Warning, Silenced,
        "A table uses INHERITS",
        "Unique keys and foreign keys do not span a parent and its children.",
        "Use declarative partitioning, or a foreign key.";
    UNKNOWN_TYPE = "SQLPG119", Error, Silenced,
        "A type is unknown",
        "The server refuses the statement, unless an extension brings the type.",
        "Correct the name, or declare the type or its extension.";
    TYPE_MODIFIER = "SQLPG120", Error, Silenced,
        "A type's modifier is not allowed or out of range",
        "The server refuses the statement.",
        "Correct or remove the modifier.";
    IDENTITY_TYPE = "SQLPG121", Error, Silenced,
        "An identity column is not an integer",
        "The server refuses the statement.",
        "Use smallint, integer or bigint.";
    REPEATED_NAME = "SQLPG122", Error, Silenced,
        "A column or an enum label is repeated",
        "The server refuses the statement.",
        "Remove or rename one.";
    UNKNOWN_COLUMN = "SQLPG123", Error, Silenced,
        "A key, an index or a grant names an unknown column",
        "The server refuses the statement.",
        "Correct the name.";
    FOREIGN_KEY_TARGET = "SQLPG124", Error, Silenced,
        "A foreign key's target column is missing, or cannot be compared with it",
        "The server refuses the constraint.",
        "Name a key of the referenced table, and give both sides the same type.";
    INDEX_METHOD = "SQLPG125", Error, Silenced,
        "An index method or operator class is unknown, or they do not match",
        "The server refuses the index, unless an extension brings them.",
        "Correct the name, or declare the extension.";
    UNKNOWN_FUNCTION = "SQLPG126", Error, Silenced,
        "A default, generated column, check or index calls an unknown function",
        "The server refuses the statement, unless an extension brings the function.",
        "Correct the name, or declare the function or its extension.";
}

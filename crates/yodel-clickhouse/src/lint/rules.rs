//! The schema rules.

yodel_core::lint_rules! {
    UNREADABLE = "SQLCH001", Error, Fixed,
        "A schema file cannot be read",
        "Its DDL does not parse, or does not fit the rest, so no migration can be written.",
        "Correct the statement.";
    DECLARED_TWICE = "SQL101", Error, Fixed,
        "One object is declared twice",
        "The server would refuse the second CREATE.",
        "Keep one declaration, or write the second with IF NOT EXISTS or OR REPLACE.";
    NULLABLE_KEY = "SQLCH002", Error, Silenced,
        "A sorting or primary key column is Nullable",
        "The server refuses the table.",
        "Use a default in place of NULL, or set allow_nullable_key = 1.";
    UNKNOWN_ENGINE = "SQLCH101", Error, Silenced,
        "An engine is unknown",
        "The server refuses the statement, unless it is newer than yodel's list.",
        "Correct the name. Its letter case counts.";
    KEY_PREFIX = "SQLCH102", Error, Silenced,
        "ORDER BY does not start with the primary key",
        "The server refuses the table.",
        "Make the primary key a prefix of the sorting key.";
    ENGINE_COLUMN_TYPE = "SQLCH103", Error, Silenced,
        "A version, sign or is_deleted column has the wrong type",
        "The server refuses the table.",
        "Use an integer, a date or a time for a version, Int8 for a sign and UInt8 for is_deleted.";
    ENGINE_COLUMN = "SQLCH104", Error, Silenced,
        "An engine's argument names an unknown column",
        "The server refuses the table.",
        "Correct the name.";
    KEY_COLUMN = "SQLCH105", Error, Silenced,
        "A key names an unknown column",
        "The server refuses the table.",
        "Correct the name.";
    INDEX_COLUMN = "SQLCH106", Error, Silenced,
        "A skip index names an unknown column",
        "The server refuses the index.",
        "Correct the name.";
    TTL_TYPE = "SQLCH107", Error, Silenced,
        "A TTL is based on a column that is not a date or a time",
        "The server refuses the TTL.",
        "Convert the column, as in toDateTime(created) + INTERVAL 30 DAY.";
    REPLACE_TABLE = "SQLCH108", Error, Silenced,
        "CREATE OR REPLACE TABLE is used outside an Atomic or Replicated database",
        "The server refuses the statement.",
        "Use a plain CREATE TABLE, or an Atomic database.";
    SELECT_STAR = "SQLCH109", Warning, Silenced,
        "A materialized view selects *",
        "What it writes changes with its source's columns, or silently does not.",
        "List the columns.";
    LOST_OUTPUT = "SQLCH110", Warning, Silenced,
        "A materialized view outputs a column that its TO table lacks",
        "Columns are matched by name, so the server drops the values or refuses the view.",
        "Give the output the name of a column of the target, with AS.";
    FEW_VALUES = "SQLCH111", Warning, Silenced,
        "A String is checked to 100 values or fewer",
        "Each row stores its whole string, which slows filters and GROUP BY.",
        "Use LowCardinality(String) or an Enum.";
    SHORT_PARTITIONS = "SQLCH112", Warning, Silenced,
        "Partitions are shorter than a day",
        "Parts never merge across partitions, so inserts end in \"Too many parts\".",
        "Partition by month or by day.";
    NO_KEY = "SQLCH113", Error, Silenced,
        "A MergeTree table has no ORDER BY or PRIMARY KEY",
        "With default settings, the server refuses the table.",
        "Add a sorting key, or ORDER BY tuple().";
    UNKNOWN_CODEC = "SQLCH114", Error, Silenced,
        "A codec is unknown",
        "The server refuses the column, unless it is newer than yodel's list.",
        "Correct the name.";
    SENSITIVE_COLUMN = "SQLCH115", Warning, Silenced,
        "A column looks like a secret or personal data, and has no comment, TTL or encryption",
        "It is kept for ever, and those who copy the table are not told what it holds.",
        "Add a COMMENT, a TTL or an AES codec.";
    NO_DEFINER = "SQLCH116", Warning, Silenced,
        "SQL SECURITY DEFINER names nobody",
        "The view reads with the rights of whoever applies the migration.",
        "Add DEFINER = <user>.";
    OBSOLETE_SETTING = "SQLCH117", Warning, Silenced,
        "A MergeTree setting is obsolete",
        "It has no effect.",
        "Remove it.";
    UNKNOWN_SETTING = "SQLCH118", Error, Silenced,
        "A MergeTree setting is unknown",
        "The server refuses the table, unless it is newer than yodel's list.",
        "Correct the name.";
    UNSETTLED_ENGINE = "SQLCH119", Warning, Silenced,
        "An engine is deprecated or experimental",
        "The server refuses it without a special setting, and an upgrade may remove it.",
        "Use Atomic for a database, and a MergeTree engine for a table.";
    POSITIONAL_ARGUMENTS = "SQLCH120", Warning, Silenced,
        "A MergeTree engine has the old positional arguments",
        "The server refuses them without allow_deprecated_syntax_for_merge_tree.",
        "Use PARTITION BY, ORDER BY and SETTINGS.";
    UNKNOWN_TYPE = "SQLCH121", Error, Silenced,
        "A type is unknown",
        "The server refuses the column, unless it is newer than yodel's list.",
        "Correct the name. Its letter case counts.";
    TYPE_PARAMETERS = "SQLCH122", Error, Silenced,
        "A type's parameters are wrong",
        "The server refuses the column.",
        "Correct the parameters.";
    NULLABLE_CONTAINER = "SQLCH123", Error, Silenced,
        "Nullable holds a type that cannot be NULL",
        "The server refuses the column.",
        "Put Nullable inside, as in Array(Nullable(T)) or LowCardinality(Nullable(T)).";
    REPEATED_COLUMN = "SQLCH124", Error, Silenced,
        "A column is repeated",
        "The server refuses the table.",
        "Remove or rename one.";
    CODEC_PARAMETERS = "SQLCH125", Error, Silenced,
        "A codec's parameters are wrong",
        "The server refuses the column.",
        "Correct the parameters.";
    GRANT_COLUMN = "SQLCH126", Error, Silenced,
        "A grant names an unknown column",
        "The server accepts it, and the grantee still cannot read the column that was meant.",
        "Correct the name.";
    UNKNOWN_FUNCTION = "SQLCH127", Error, Silenced,
        "A default, key, TTL or skip index calls an unknown function",
        "The server refuses the statement, unless it is newer than yodel's list or has the \
         function in its own configuration.",
        "Correct the name, or declare the function.";
    CREDENTIAL = "SQLCH128", Error, Silenced,
        "A credential is spelled out in an engine, a table function or a dictionary source",
        "Everyone who can read the repository has it.",
        "Keep it in a named collection on the server, and change the credential.";
}

CREATE VIRTUAL TABLE words USING fts5 (
    text, repository, content='', tokenize='unicode61 remove_diacritics 2'
);

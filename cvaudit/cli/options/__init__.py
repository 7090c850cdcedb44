"""Options that several commands take. `cvaudit.config` checks their values; this only shows and collects them."""

"""What a run hands to its user: tables, prediction files, the review page and XMP sidecars."""

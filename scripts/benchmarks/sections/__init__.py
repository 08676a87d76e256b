"""Each public function here is a section: it measures one thing, and prints its table."""

"""What a posterior answers: summaries, means, predictions, comparisons."""

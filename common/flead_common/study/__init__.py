"""What a study is: its settings, its terms, and the kit that carries them."""

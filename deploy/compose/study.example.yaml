# Any key of a study's study.yaml may stand here. The rest keep their defaults.
labels: [negative, neutral, positive]
# What annotators dial: this machine's public name, and the published port.
address: flead.example.org:9092
rounds: 8
# Updates are masked, which takes three annotators or more. With two, who must then trust you with their labels:
# privacy: plain
# If people are still labelling, space the rounds out and do not wait for everyone:
# round_interval: 1d
# deadline: 12h

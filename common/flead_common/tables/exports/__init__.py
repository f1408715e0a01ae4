"""The exports of annotation tools and the layouts of public sets, one a module, each turned into `Entry` values."""

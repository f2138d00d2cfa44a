from lgkit.cli import main

raise SystemExit(main())

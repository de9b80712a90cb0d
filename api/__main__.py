from .tools.command import main

raise SystemExit(main())

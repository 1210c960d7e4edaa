from rise.tools.command import main

if __name__ == "__main__":
    main()

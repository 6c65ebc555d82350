# A cluster under TLS, with its ports on this machine's loopback. docs/running.md says how to log in.
services:
  hypercell:
    build: .
    image: hypercell
    # Options of `hypercell up`. --advertise is the address at which CQL drivers reach the published port.
    command: ["--advertise", "127.0.0.1:9042"]
    ports:
      - "127.0.0.1:9042:9042"
      - "127.0.0.1:15860:15860"
      - "127.0.0.1:15867:15867"
    volumes:
      - data:/data
    restart: unless-stopped
    # Range servers flush as they stop, which shortens the next start. Killing them loses no acknowledged write.
    stop_grace_period: 70s
    cap_drop: [ALL]
    security_opt: ["no-new-privileges:true"]

volumes:
  data:

# A comment
datacenter = "east" // Another
service "web" {
  port = 0x50, tags = ["a" "${b("c")}\u00e9\x41\101",]
  meta { version = 2 }
  tagged_addresses "wan" { address = "192.0.2.7" port = "443" }
  /* A check */
  check {
    http = "http://localhost/"
    interval = "1m30s"
    header = { Accept = ["text/plain"] }
    body = <<-END
      {}
      END
  }
}
task { name = "lb" }

# frozen_string_literal: true

ENV['RAILS_ENV'] = 'test'
require_relative '../config/environment'
require 'rails/test_help'

# Rails commits the fixtures, and then rolls back each test.
class RegionTotalTest < ActiveSupport::TestCase
  fixtures :sales

  test 'the fresh view shows fixtures and uncommitted writes' do
    Sale.create!([{ region: 'north', amount: 5 }, { region: 'south', amount: 1 }])
    assert_equal({ 'north' => 15, 'south' => 1 }, totals(RegionTotal.fresh))
    sales(:first).destroy!
    assert_equal 5, RegionTotal.fresh.find_by(region: 'north').total
  end

  test 'a refresh fills the table, and rolls back' do
    before = totals(RegionTotal)
    Sale.transaction(requires_new: true) do
      Sale.create!(region: 'west', amount: 7)
      RegionTotal.refresh
      assert_equal({ 'north' => 10, 'west' => 7 }, totals(RegionTotal))
      raise ActiveRecord::Rollback
    end
    assert_equal before, totals(RegionTotal)
    assert_equal({ 'north' => 10 }, totals(RegionTotal.fresh))
  end

  private

  def totals(scope)
    scope.pluck(:region, :total).to_h
  end
end
